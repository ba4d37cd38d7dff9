#include "bootshift/base/disk_names.h"

#include "bootshift/base/text.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define USUAL "card"

/* Like progress, these are for the main thread only. */
static const char *old_name = USUAL, *loader_name = USUAL;
static struct strings reworded;

void disk_names_set(const char *old_disk, const char *loader)
{
    old_name = old_disk;
    loader_name = loader;
}

/* Whether the message has those words there, in any case, and not as a part of a longer word. */
static bool has_words(const char *message, const char *at, const char *words)
{
    size_t length = strlen(words);
    return (at == message || at[-1] == ' ' || at[-1] == '(') && strncasecmp(at, words, length) == 0 &&
           !isalnum((unsigned char)at[length]) && at[length] != '-';
}

/* In the case of the words that they replace. */
static void add_words(struct text *out, const char *words, const char *replaced, size_t length)
{
    bool is_shouted = isupper((unsigned char)replaced[length - 1]);
    bool is_capital = isupper((unsigned char)*replaced) && !isupper((unsigned char)words[1]);
    for (const char *letter = words; *letter; letter++) {
        bool is_raised = is_shouted || (is_capital && letter == words);
        text_format(out, "%c", is_raised ? toupper((unsigned char)*letter) : *letter);
    }
}

static const char *replace_names(const char *message, const char *name)
{
    if (streq(old_name, USUAL) && streq(name, USUAL))
        return message;
    AUTO(text_free) struct text out = {0};
    AUTO_FREE char *with_article = xformat("%s %s", strchr("aeiou", *name) ? "an" : "a", name);
    const char *old = streq(name, USUAL) ? NULL : name;
    const char *new = strchr(old_name, ' ') ? "the new drive" : NULL;
    /* The first that matches counts, and NULL keeps it. */
    const char *const rules[][2] = {{"SD card", NULL},        {"--from CARD", NULL}, {"--unlock card", NULL},
                                    {"a card", with_article}, {"old card", old},     {"card", old},
                                    {"the drive", new}};
    for (const char *at = message; *at;) {
        size_t rule = 0;
        while (rule < COUNT_OF(rules) && !has_words(message, at, rules[rule][0]))
            rule++;
        size_t length = rule < COUNT_OF(rules) ? strlen(rules[rule][0]) : 1;
        if (rule < COUNT_OF(rules) && rules[rule][1])
            add_words(&out, rules[rule][1], at, length);
        else
            text_add(&out, at, length);
        at += length;
    }
    strings_add(&reworded, text_string(&out));
    return reworded.items[reworded.count - 1];
}

const char *reword(const char *message)
{
    return replace_names(message, old_name);
}

const char *reword_boot(const char *message)
{
    return replace_names(message, loader_name);
}
