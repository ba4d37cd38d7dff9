#include "cli/runs.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/bench/report.h"
#include "bootshift/board/interpret.h"
#include "cli/output.h"

#include <langinfo.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const formats[] = {"text", "markdown", "csv", NULL};

int runs_check_output(const struct invocation *call, const char *option)
{
    const char *path = option_value(call, option);
    struct stat found, input;
    if (!path)
        return 0;
    AUTO(name_close) struct held_name file = {0};
    if (!TRY(name_find(path, &file)))
        return refuse_errno("cannot write %s", path);
    bool exists = name_examine(&file, &found) == 0;
    if (exists && (!S_ISREG(found.st_mode) || file.is_kernel_link))
        return refuse("cannot write %s: it is not a regular file", path);
    FOR_EACH (operand, &call->operands)
        if (exists && stat(*operand, &input) == 0 && input.st_dev == found.st_dev &&
            input.st_ino == found.st_ino)
            return refuse("--%s would overwrite %s", option, *operand);
    return faccessat(file.directory, ".", W_OK, 0) < 0 ? refuse_errno("cannot write %s", path) : 0;
}

int runs_check_options(const struct invocation *call)
{
    const char *format = option_value(call, "format");
    if (format && name_index(formats, format) < 0)
        return bad_usage("--format takes text, markdown or csv, not '%s'; JSON is --json", format);
    output_mode.is_document = format && !streq(format, "text");
    return runs_check_output(call, "html");
}

static void show_text(const struct bench_runs *runs)
{
    AUTO(strings_free) struct strings lines = {0};
    report_terminal(runs, streq(nl_langinfo(CODESET), "UTF-8"), &lines);
    FOR_EACH (line, &lines)
        say("%s", *line);
    FOR_EACH (run, runs) {
        AUTO_FREE char *facts = report_facts(run);
        say("%s", "");
        say_folded("", "%s: %s", run->label, facts);
        FOR_EACH (finding, &run->findings)
            say_folded("  - ", "%s", *finding);
    }
}

int runs_show(struct invocation *call, struct bench_runs *runs)
{
    const char *format = option_value(call, "format"), *page_path = option_value(call, "html");
    AUTO(text_free) struct text document = {0};
    AUTO(text_free) struct text page = {0};
    report_name_runs(runs);
    TRY(interpret_runs(runs));
    /* With these two, what --json prints is also a saved run. */
    json_set_string(call->result, "format", RUNS_FORMAT);
    json_set_number(call->result, "version", RUNS_VERSION);
    runs_to_json(runs, call->result);

    if (streq(format, "markdown"))
        report_markdown(runs, &document);
    else if (streq(format, "csv"))
        report_csv(runs, &document);
    else
        show_text(runs);
    say_verbatim(&document);
    if (!page_path || call->settings.dry_run)
        return 0;
    report_html(runs, &page);
    return file_replace(page_path, page.data, page.size, 0644);
}
