/* The steps of a clone that its files share. */
#pragma once

#include "bootshift/clone/clone.h"

/* Returns 1 for a table that an update has hidden. */
int clone_parse_source_table(const struct clone *clone, struct table *out);
/* These put a view in the place of a source that is shorter than its table says, or has a journal to replay.
 */
int clone_pad_source(struct clone *clone);
int clone_replay_source(struct clone *clone);
/* Under --rescue, puts a mended view in a damaged source's place. Otherwise it refuses one without a table.
 */
int clone_mend_source(struct clone *clone);
/* Passes on the status of a look at the source, unless damage has cost the source its system. */
int clone_judge_damage(struct clone *clone, int status);
int clone_survey_source(struct clone *clone);
/* After clone_relate(): which partitions are copied, and whether the options on the layout can be met. */
int clone_choose_layout(struct clone *clone);
int clone_gather_facts(struct clone *clone);
bool clone_would_attach_twin(const struct clone *clone, const struct partition *from);
int clone_measure_parts(struct clone *clone);
int clone_apply_excludes(struct clone *clone);
int clone_check_target(struct clone *clone);
/* Finds how the two disks are related. Refuses a stranger, and a source that has lost what the target has. */
int clone_relate(struct clone *clone);
/* Where the target's partitions are kept: these take the place of the steps that would touch them. */
int beside_read_target(struct clone *clone);
int beside_check_plan(struct clone *clone);
int beside_clear(struct clone *clone);
int beside_publish(struct clone *clone);
int clone_mark_unfinished(const struct clone *clone);
/* After clone_choose_layout(): whether the copy of a shared drive is modelled on the card. */
int clone_find_card(struct clone *clone);
const struct medium *clone_loader_disk(const struct clone *clone);
int clone_find_loader_sectors(struct clone *clone);
int clone_find_board_keys(struct clone *clone);
bool clone_keeps_ids(const struct clone *clone);
/* Gives a refusal that is about booting alone the command that copies the disk all the same. */
int clone_advise_keeping_ids(const struct clone *clone, int status);
/* Refuses a source that names its root by an ID outside any filesystem, where that cannot be changed. */
int clone_search_raw_areas(const struct clone *clone);
int clone_survey_boot_chain(struct clone *clone);
int clone_edit_boot_files(struct clone *clone, struct volumes *copy);
int clone_check_boot_chain(struct clone *clone);

bool keeps_target_data(const struct clone *clone);
bool has_lost_log(const struct clone *clone);
int clone_check_files(struct clone *clone);
/* What is known of that partition's copy before it begins. */
struct partition_copy clone_describe_copy(struct clone *clone, const struct partition *to);
/*
 * The same for each copy that fills it, from *position 0 on. A root gets one for each of the source's
 * partitions that holds parts of it, and those fill its branches too.
 */
bool clone_next_copy(struct clone *clone, const struct partition *to, size_t *position,
                     struct partition_copy *out);
int clone_prepare_table_sectors(struct clone *clone);
void clone_note_running_services(const struct clone *clone);

/* The edits that are asked for beside the new references. `chain` is the source's, or the copy's. */
int clone_personalise(const struct clone *clone, const struct boot_chain *chain, bool only_foresee,
                      struct edits *edits);

int image_open_source(struct clone *clone, bool will_edit);
int image_open_target(struct clone *clone);
int image_check_room(const struct clone *clone);
int image_claim_target(struct clone *clone);
void image_release(struct image *image);
/* The partition of an image's table that is the one to grow. NULL if there is none. */
const struct partition *clone_find_shrunk(const struct clone *clone, const struct table *table,
                                          const struct mapping *mapping);
/* Gives the planner a larger table where the image is outgrown. enlarge_image() then also measures it. */
int enlarge_plan(struct clone *clone);
int enlarge_image(struct clone *clone);

/* Refuses an update that does not fit, or could not keep the earlier copy meanwhile. */
int update_plan(struct clone *clone);
int update_measure(struct clone *clone);
/* For a copy whose table has been written. */
void clone_announce(struct clone *clone);

/* As clone_prepare_interrupted() and clone_finish_interrupted(), for a mark without a log. */
int staged_v1_prepare(struct clone *clone);
int staged_v1_finish(struct clone *clone);
void staged_v1_free(struct staged_v1 **staged);

/* key_guards.c, once the target is paired with the source. */
int clone_guard_keys(const struct clone *clone);

/* encryption.c, in the order of their use. Nothing is written before clone_keep_keys(). */
int clone_unlock_source(struct clone *clone);
int clone_choose_encryption(struct clone *clone);
int clone_check_encryption(const struct clone *clone);
int clone_prepare_headers(struct clone *clone);
void clone_keep_keys(const struct clone *clone);
int clone_write_header(struct clone *clone, const struct partition *to);
int clone_write_data_key(const struct clone *clone, const struct boot_chain *copy);
void encryption_release(struct encryption *encryption);
