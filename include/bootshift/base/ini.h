/* INI text, through inih, with errors that name the line. */
#pragma once

#define INI_FILE_LIMIT 65536

/* Called with a NULL key and value at the start of each section. A failure ends the reading. */
typedef int ini_entry_handler(void *context, const char *section, const char *key, const char *value);

int ini_read(const char *text, ini_entry_handler *handler, void *context);
