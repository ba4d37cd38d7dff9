#include "bootshift/base/json.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define STORED_SIZE_LIMIT (64 * MIB)
#define STORED_DEPTH_LIMIT 32
/* json-c takes some 800 bytes of memory for an object, and 100 for a value. */
#define STORED_CONTAINER_LIMIT 30000
#define STORED_VALUE_LIMIT 700000

static const char hex_digits[] = "0123456789abcdef";

static json_object *attach(json_object *parent, const char *key, json_object *value)
{
    if ((key ? json_object_object_add(parent, key, value) : json_object_array_add(parent, value)) < 0)
        abort();
    return value;
}

void json_set_string(json_object *parent, const char *key, const char *value)
{
    AUTO(text_free) struct text valid = {0};
    for (const char *rest = value; rest && *rest;) {
        size_t length = utf8_length(rest);
        if (length)
            text_add(&valid, rest, length);
        else
            text_format(&valid, "\\x%02x", (unsigned char)*rest);
        rest += length ? length : 1;
    }
    attach(parent, key, value ? json_object_new_string(text_string(&valid)) : NULL);
}

void json_set_number(json_object *parent, const char *key, uint64_t value)
{
    attach(parent, key, json_object_new_int64((int64_t)min_u64(value, INT64_MAX)));
}

void json_set_real(json_object *parent, const char *key, double value)
{
    AUTO_FREE char *digits = xformat("%.12g", round(value * 1000) / 1000);
    attach(parent, key, isfinite(value) ? json_object_new_double_s(value, digits) : NULL);
}

void json_set_bool(json_object *parent, const char *key, bool value)
{
    attach(parent, key, json_object_new_boolean(value));
}

void json_set_strings(json_object *parent, const char *key, const struct strings *values)
{
    json_object *array = json_set_array(parent, key);
    FOR_EACH (value, values)
        json_set_string(array, NULL, *value);
}

json_object *json_set_object(json_object *parent, const char *key)
{
    return attach(parent, key, json_object_new_object());
}

json_object *json_set_array(json_object *parent, const char *key)
{
    return attach(parent, key, json_object_new_array());
}

void json_set_bytes(json_object *parent, const char *key, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    AUTO_FREE char *hex = xalloc(2 * size + 1);
    for (size_t i = 0; i < size; i++) {
        hex[2 * i] = hex_digits[bytes[i] >> 4];
        hex[2 * i + 1] = hex_digits[bytes[i] & 15];
    }
    attach(parent, key, json_object_new_string(hex));
}

json_object *json_get(json_object *parent, const char *key, json_type type)
{
    json_object *member = NULL;
    return json_object_object_get_ex(parent, key, &member) && json_object_is_type(member, type) ? member
                                                                                                : NULL;
}

const char *json_get_string(json_object *parent, const char *key)
{
    return json_object_get_string(json_get(parent, key, json_type_string));
}

uint64_t json_get_number(json_object *parent, const char *key)
{
    int64_t value = json_object_get_int64(json_get(parent, key, json_type_int));
    return value > 0 ? (uint64_t)value : 0;
}

bool json_get_bool(json_object *parent, const char *key)
{
    return json_object_get_boolean(json_get(parent, key, json_type_boolean));
}

bool json_get_bytes(json_object *parent, const char *key, struct text *out)
{
    const char *hex = json_get_string(parent, key);
    if (!hex || strlen(hex) % 2 || hex[strspn(hex, hex_digits)])
        return false;
    text_add(out, "", 0);
    for (; *hex; hex += 2) {
        uint8_t byte = (uint8_t)((strchr(hex_digits, hex[0]) - hex_digits) << 4 |
                                 (strchr(hex_digits, hex[1]) - hex_digits));
        text_add(out, &byte, 1);
    }
    return true;
}

void json_get_strings(json_object *parent, const char *key, struct strings *out)
{
    json_object *array = json_get(parent, key, json_type_array);
    for (size_t i = 0; i < json_length(array); i++)
        if (json_object_is_type(json_object_array_get_idx(array, i), json_type_string))
            strings_add(out, json_object_get_string(json_object_array_get_idx(array, i)));
}

void json_set_byte_strings(json_object *parent, const char *key, const char *member,
                           const struct strings *values)
{
    json_object *array = json_set_array(parent, key);
    FOR_EACH (value, values)
        json_set_bytes(json_set_object(array, NULL), member, *value, strlen(*value));
}

bool json_get_byte_strings(json_object *parent, const char *key, const char *member, struct strings *out)
{
    json_object *array = json_get(parent, key, json_type_array);
    for (size_t i = 0; i < json_length(array); i++) {
        AUTO(text_free) struct text value = {0};
        if (!json_get_bytes(json_object_array_get_idx(array, i), member, &value))
            return false;
        strings_add(out, text_string(&value));
    }
    return true;
}

size_t json_length(json_object *array)
{
    return json_object_is_type(array, json_type_array) ? (size_t)json_object_array_length(array) : 0;
}

void json_release(json_object **object)
{
    json_object_put(*object);
    *object = NULL;
}

void json_print(json_object *object, struct text *out)
{
    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    /* json-c escapes the control characters below the space, and leaves the others. */
    for (const char *at = json_object_to_json_string_ext(object, style); *at;) {
        unsigned control = control_character(at);
        if (control > ' ')
            text_format(out, "\\u%04x", control);
        else
            text_add(out, at, 1);
        at += control > ' ' ? utf8_length(at) : 1;
    }
    text_add_string(out, "\n");
}

json_object *stored_new(const char *format, unsigned version)
{
    json_object *document = json_object_new_object();
    json_set_string(document, "format", format);
    json_set_number(document, "version", version);
    return document;
}

static bool has_too_many_values(const char *json)
{
    size_t containers = 0, values = 0;
    for (bool in_string = false; *json; json++) {
        if (*json == '\\' && json[1])
            json++;
        else if (*json == '"')
            in_string = !in_string;
        containers += !in_string && (*json == '{' || *json == '[');
        values += !in_string && (*json == ',' || *json == ':');
    }
    return containers > STORED_CONTAINER_LIMIT || values > STORED_VALUE_LIMIT;
}

int stored_parse(const struct text *text, const char *format, unsigned newest_version, json_object **out)
{
    const char *start = text_string(text);
    if (starts_with(start, "\xef\xbb\xbf"))
        start += 3;
    if (has_too_many_values(start))
        return refuse("too large for a %s file: the limits are %d objects and lists, and %d values", format,
                      STORED_CONTAINER_LIMIT, STORED_VALUE_LIMIT);
    json_tokener *tokener = json_tokener_new_ex(STORED_DEPTH_LIMIT);
    AUTO(json_release) json_object *document = json_tokener_parse_ex(tokener, start, -1);
    enum json_tokener_error problem = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (problem != json_tokener_success)
        return refuse("damaged, or not a %s file (%s)", format, json_tokener_error_desc(problem));
    uint64_t version = json_get_number(document, "version");
    if (!streq(json_get_string(document, "format"), format) || version == 0)
        return refuse("not a %s file", format);
    if (version > newest_version)
        return with_remedy(
            refuse("version %" PRIu64 " of the %s format is newer than this program", version, format),
            "Upgrade bootshift.");
    *out = json_object_get(document);
    return 0;
}

int stored_load(const char *path, const char *format, unsigned newest_version, json_object **out)
{
    AUTO(text_free) struct text content = {0};
    if (!TRY(file_read(path, STORED_SIZE_LIMIT, &content)))
        return 0;
    TRY(with_context(stored_parse(&content, format, newest_version, out), "%s", path));
    return 1;
}

int stored_save(const char *path, json_object *document, unsigned mode)
{
    AUTO(text_free) struct text content = {0};
    json_print(document, &content);
    return file_replace(path, content.data, content.size, mode);
}
