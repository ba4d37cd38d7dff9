/* What a file has beside its content. */
#pragma once

#define LABEL_ATTRIBUTE "security.selinux"

/*
 * Gives the file `to` the owner, mode, ACL, label and other attributes of `from`, which it is to replace.
 * What the filesystem has no place for, or only root may set, is passed over.
 */
int metadata_copy(int from, int to, const char *name);

/* The SELinux label of `path` itself, even if that is a link. NULL where it has none. */
char *label_read(const char *path);
/* Gives a new file its directory's label, where a kernel without SELinux has given it none. */
int label_inherit(int fd, const char *directory, const char *name);

/* On a compressed image: the hash of its bytes. metadata_copy() leaves it behind. */
#define CHECKSUM_ATTRIBUTE "user.bootshift.checksum"
