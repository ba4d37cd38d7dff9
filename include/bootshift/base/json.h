/* Small helpers over json-c, and the envelope of every stored format. */
#pragma once

#include "bootshift/base/text.h"

#include <json-c/json.h>

/* A NULL key appends to an array. A NULL string is null; bytes that are not UTF-8 become \xNN. */
void json_set_string(json_object *parent, const char *key, const char *value);
void json_set_number(json_object *parent, const char *key, uint64_t value);
void json_set_real(json_object *parent, const char *key, double value); /* null unless finite */
void json_set_bool(json_object *parent, const char *key, bool value);
void json_set_strings(json_object *parent, const char *key, const struct strings *values);
json_object *json_set_object(json_object *parent, const char *key);
json_object *json_set_array(json_object *parent, const char *key);
/* Exact bytes, as a hexadecimal string. */
void json_set_bytes(json_object *parent, const char *key, const void *data, size_t size);

/* An array of objects, each with one such member. */
void json_set_byte_strings(json_object *parent, const char *key, const char *member,
                           const struct strings *values);

/* NULL, 0 or false where the member is missing or of another type. `parent` may be NULL. */
const char *json_get_string(json_object *parent, const char *key);
uint64_t json_get_number(json_object *parent, const char *key);

bool json_get_bool(json_object *parent, const char *key);
json_object *json_get(json_object *parent, const char *key, json_type type);
bool json_get_bytes(json_object *parent, const char *key, struct text *out);
void json_get_strings(json_object *parent, const char *key, struct strings *out); /* appends */
bool json_get_byte_strings(json_object *parent, const char *key, const char *member, struct strings *out);
size_t json_length(json_object *array); /* 0 for NULL */

void json_release(json_object **object);
void json_print(json_object *object, struct text *out);

/* A stored document starts {"format": name, "version": n}. */
json_object *stored_new(const char *format, unsigned version);
/* Refuses other formats, versions past `newest_version`, nesting past 32 levels and far too many values. */
int stored_parse(const struct text *text, const char *format, unsigned newest_version, json_object **out);
/* Returns 1, or 0 for a missing file. Refuses a file over 64 MiB. */
int stored_load(const char *path, const char *format, unsigned newest_version, json_object **out);
int stored_save(const char *path, json_object *document, unsigned mode);
