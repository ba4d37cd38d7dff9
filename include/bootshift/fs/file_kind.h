/* What a path names. */
#pragma once

enum file_kind {
    FILE_MISSING,
    FILE_REGULAR,
    FILE_DIRECTORY,
    FILE_OTHER,
};
