/* The kernel's rootfstype= and rootflags=, for a root on another kind of filesystem. */
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/copy/parts.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/system/fallback.h"
#include "system/details.h"

#include <string.h>

struct conversion {
    const struct branch *root;
    char *flags, *description;
    struct edits *edits;
    bool has_flags; /* some file that was looked at passes them on */
};

static void conversion_free(struct conversion *conversion)
{
    free_pointer(&conversion->flags);
    free_pointer(&conversion->description);
}

char *branch_root_flags(const struct branch *root)
{
    AUTO(strings_free) struct strings flags = {0};
    AUTO_FREE char *journal_mode = option_find(root->options, "data"); /* no remount can change it */
    if (*root->volume.subvolume)
        strings_format(&flags, "subvol=%s", root->volume.subvolume + 1);
    if (journal_mode)
        strings_format(&flags, "data=%s", journal_mode);
    return strings_join(&flags, ",");
}

const char *source_root_subvolume(const struct boot_chain *chain, const struct retarget *to)
{
    return to->mapping && mapping_converts(to->mapping)
               ? shape_find(&to->mapping->from, "/")->volume.subvolume
               : chain->details->subvolume;
}

static bool is_literal(const char *value)
{
    return value && !strchr(value, '$');
}

static void set_flags(const struct conversion *conversion, struct text *words)
{
    const struct span all = {0, words->size};
    AUTO_FREE char *old = arguments_get(words, all, "rootflags");
    AUTO(strings_free) struct strings options = {0};
    mount_options_pick(old ? old : "", true, &options);
    strings_split(&options, conversion->flags, ",");
    AUTO_FREE char *flags = strings_join(&options, ",");
    arguments_set(words, all, "rootflags", *flags ? flags : NULL);
}

/* A menu's entry for another system stays as it is. */
static bool names_another_root(const struct conversion *conversion, const char *root)
{
    const struct volume_name *own = &conversion->root->volume;
    return is_literal(root) && !strcasestr(root, own->partuuid) && !strcasestr(root, own->uuid);
}

static void convert_list(struct conversion *conversion, enum format format, struct text *text,
                         const struct argument_list *list, bool may_add_flags)
{
    AUTO(text_free) struct text words = {0};
    text_add(&words, text_string(text) + list->span.start, list->span.length);
    AUTO_FREE char *root = arguments_get(text, list->span, "root");
    AUTO_FREE char *type = arguments_get(text, list->span, "rootfstype");
    AUTO_FREE char *flags = arguments_get(text, list->span, "rootflags");
    bool follows_root = format == FORMAT_SHELL && span_is_any(text, list->name, ARGV("ROOTPART", "ROOT"));
    if (names_another_root(conversion, root))
        return;
    if (span_is(text, list->name, "rootfstype") && is_literal(words.data)) {
        text_splice(text, list->span, conversion->root->volume.type);
        return;
    }
    if (is_literal(type) && !streq(type, "auto"))
        arguments_set(&words, (struct span){0, words.size}, "rootfstype", conversion->root->volume.type);
    if (is_literal(flags) || (may_add_flags && !flags && (root || follows_root))) {
        set_flags(conversion, &words);
        conversion->has_flags |= !list->dormant;
    }
    bool is_bare = format == FORMAT_SHELL && text->data[list->span.start - 1] == '=';
    AUTO_FREE char *written = xformat(is_bare && strchr(words.data, ' ') ? "\"%s\"" : "%s", words.data);
    if (!span_is(text, list->span, words.data))
        text_splice(text, list->span, written);
}

static int convert_file(struct conversion *conversion, const struct chain_file *file, bool may_add_flags)
{
    AUTO(argument_lists_free) struct argument_lists lists = {0};
    AUTO(text_free) struct text text = {0};
    TRY(file_pending_text(file, conversion->edits, &text));
    argument_lists_find(file->format, &text, &lists);
    /* A file's variables make up one command line. */
    FOR_EACH (list, &lists) {
        AUTO_FREE char *flags = arguments_get(&text, list->span, "rootflags");
        may_add_flags &= !list->name.length || list->dormant || !is_literal(flags);
    }
    for (size_t i = lists.count; i--;)
        convert_list(conversion, file->format, &text, &lists.items[i], may_add_flags);
    return file_edit_further(file, &text, conversion->description, conversion->edits);
}

/* `setting.variable` is NULL for a file that is nothing but arguments. */
static int convert_setting(struct conversion *conversion, const struct chain_file *file,
                           struct argument_setting setting)
{
    AUTO(text_free) struct text text = {0};
    AUTO(text_free) struct text words = {0};
    TRY(file_pending_text(file, conversion->edits, &text));
    struct span line = {text.size, 0};
    bool has_line = !setting.variable && next_line(&text, &(size_t){0}, &line);
    AUTO_FREE char *old =
        setting.variable ? env_get(file->format, &text, setting.variable) : span_copy(&text, line);
    text_add_string(&words, old ? old : setting.initial);
    set_flags(conversion, &words);
    if (streq(old ? old : setting.initial, words.data))
        return 0;
    if (setting.variable)
        env_set(file->format, &text, setting.variable, words.size ? words.data : NULL);
    else if (has_line)
        text_splice(&text, line, words.data);
    else
        text_add_line(&text, words.data);
    return file_edit_further(file, &text, conversion->description, conversion->edits);
}

/* Armbian's script takes the root for ext4 unless it is told otherwise. */
static int convert_environment(struct conversion *conversion, const struct chain_file *env)
{
    AUTO(text_free) struct text text = {0};
    TRY(file_pending_text(env, conversion->edits, &text));
    env_set(FORMAT_ENV, &text, "rootfstype", conversion->root->volume.type);
    TRY(file_edit_further(env, &text, conversion->description, conversion->edits));
    conversion->has_flags = true;
    return convert_setting(conversion, env,
                           (struct argument_setting){.variable = "extraargs", .initial = ""});
}

static int convert_loader(const struct boot_chain *chain, struct conversion *conversion)
{
    const struct chain_file *env = chain_environment(chain);
    bool reaches_kernel = false;
    FOR_EACH (file, &chain->details->files) {
        if (file->purpose != PURPOSE_LOADER || file->member)
            continue;
        conversion->has_flags = false;
        TRY(file == env ? convert_environment(conversion, env) : convert_file(conversion, file, !env));
        reaches_kernel |= conversion->has_flags && !file->dormant;
    }
    if (reaches_kernel || !*conversion->flags || chain->kernel_is_elsewhere)
        return 0;
    return with_remedy(refuse("no boot file has the kernel's command line, which would need rootflags=%s",
                              conversion->flags),
                       "Leave the root's filesystem as it is.");
}

static int convert_generators(const struct boot_chain *chain, struct conversion *conversion)
{
    AUTO(system_file_free) struct chain_file input = {0};
    struct argument_setting setting;
    conversion->has_flags = false;
    FOR_EACH (file, &chain->details->files)
        if (file->purpose == PURPOSE_GENERATOR)
            TRY(convert_file(conversion, file, true));
    if (conversion->has_flags || !*conversion->flags || !TRY(chain_find_argument_setting(chain, &setting)))
        return 0;
    TRY(system_file_load(chain, setting.path, FORMAT_SHELL, &input));
    return convert_setting(conversion, &input, setting);
}

int root_arguments_convert(const struct boot_chain *chain, const struct branch *root, bool with_generators,
                           struct edits *edits)
{
    AUTO(conversion_free)
    struct conversion conversion = {.root = root,
                                    .flags = branch_root_flags(root),
                                    .description = xformat("for %s", root->volume.type),
                                    .edits = edits};
    TRY(convert_loader(chain, &conversion));
    return with_generators ? convert_generators(chain, &conversion) : 0;
}
