/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The hook tier's programs that note what a call on files acts on, as the kernel finds it. */
#pragma once

#include "bpf/calls/user.h"
#include "bpf/hook/notes.h"

static __always_inline __u64 text_of(__u64 filename)
{
    return pointer_error(filename) ? 0 : (__u64)PEEK(HOOK_VIEW(filename, filename), name);
}

static __always_inline enum cu_role text_role(enum cu_role role)
{
    return role == CU_PART_FILE ? CU_PART_TEXT : CU_PART_TO_TEXT;
}

/* Like add_path(), for a struct filename. A directory that could have been swapped is left out of a
 * failure. */
GLOBAL int add_filename(struct draft *draft, __u32 role, int fd, __u64 filename)
{
    __u64 text = text_of(filename), size;
    char first = peek((void *)text, 1);

    if (!draft || !text)
        return 0;
    add_kernel_text(draft, text_role(role), text);
    size = draft->size;
    if (first && first != '/')
        add_start(draft, role, fd);
    drop_if_doubted(draft, size);
    return 0;
}

static __always_inline bool changes_file(const struct call *call)
{
    return call->type >= CU_EVENT_MKNOD && call->type <= CU_EVENT_REMOVEXATTR;
}

static __always_inline bool is_own_root(struct task_struct *task, const struct path *path)
{
    struct fs_struct *fs = PEEK(task, fs);

    return PEEK(path, dentry) == PEEK(fs, root.dentry) && PEEK(path, mnt) == PEEK(fs, root.mnt);
}

/* An open still has its name as it ends, and can mostly find its directory again. */
static __always_inline bool open_needs_note(struct task_struct *task, char first,
                                            struct nameidata___hook *lookup)
{
    if (first == '/')
        return !is_own_root(task, &lookup->path);
    return PEEK(lookup, dfd) == AT_FDCWD ? PEEK(PEEK(task, fs), users) > 1
                                         : PEEK(PEEK(task, files), count.counter) > 1;
}

/* Every lookup starts here, and leaves with the directory that it will really start from. */
ON_BUSY_RETURN(cu_lookup, "path_init")
{
    struct nameidata___hook *lookup = (void *)ARG(0);
    const struct call *call = &calls[current_call()];
    bool opens = call->type == CU_EVENT_OPEN || uses_io_uring();
    bool needed = changes_file(call) || call->type == CU_EVENT_EXEC || is_io_worker();
    struct thread *thread;
    __u64 name, text;
    enum cu_role role;
    char first;

    if ((!needed && !opens) || PEEK(lookup, saved) || !(thread = noting_thread()))
        return;
    name = (__u64)PEEK(lookup, name);
    text = text_of(name);
    first = peek((void *)text, 1);
    if (!needed && !open_needs_note(draft->task, first, lookup)) {
        if (thread->noted[NOTE_FIRST])
            forget_notes();
        return;
    }
    /* The later lookups of an exec are for its interpreters. */
    if (call->type == CU_EVENT_EXEC && thread->noted[NOTE_FIRST])
        return;

    role = name == thread->second_name ? CU_PART_TO_FILE : CU_PART_FILE;
    begin(draft, 0, pointer_error(RESULT));
    if (draft->event.error) {
        /* An empty name stands for a descriptor, which was bad. */
        if (first)
            add_filename(draft, role, PEEK(lookup, dfd), name);
    } else {
        if (first)
            add_kernel_text(draft, text_role(role), text);
        if (first != '/' || !is_own_root(draft->task, &lookup->path))
            add_walk(draft, role, &lookup->path);
    }
    keep_note(draft, role == CU_PART_FILE ? NOTE_FIRST : NOTE_SECOND);
}

/* A lookup replaces each of these notes, if the call gets so far. */
GLOBAL int note_two_names(struct draft *draft, int fd, __u64 name, int to_fd, __u64 to)
{
    struct thread *thread = noting_thread();

    if (!draft || !thread)
        return 0;
    forget_notes();
    thread->second_name = to;
    begin_note(draft);
    add_filename(draft, CU_PART_FILE, fd, name);
    keep_note(draft, NOTE_FIRST);
    begin_note(draft);
    add_filename(draft, CU_PART_TO_FILE, to_fd, to);
    return keep_note(draft, NOTE_SECOND);
}

ON_BUSY_ENTRY(cu_will_rename, "do_renameat2,filename_renameat2")
{
    note_two_names(draft, ARG(0), ARG(1), ARG(2), ARG(3));
}

ON_ENTRY(cu_will_link, "do_linkat,filename_linkat")
{
    note_two_names(draft, ARG(0), ARG(1), ARG(2), ARG(3));
}

ON_ENTRY(cu_will_symlink, "do_symlinkat,filename_symlinkat")
{
    __u64 target = text_of(ARG(0));

    forget_notes();
    begin_note(draft);
    if (target)
        add_kernel_text(draft, CU_PART_TO_TEXT, target);
    keep_note(draft, NOTE_SECOND);
}

/* `path` is the struct path of the file that a call has found by its descriptor. Later ones are a
 * filesystem's own business. */
GLOBAL int note_file(struct draft *draft, __u64 path)
{
    struct thread *thread;

    if (!draft || !changes_file(&calls[current_call()]) || !(thread = noting_thread()) ||
        thread->noted[NOTE_FIRST])
        return 0;
    begin_note(draft);
    add_walk_at(draft, CU_PART_FILE, path);
    return keep_note(draft, NOTE_FIRST);
}

ON_ENTRY(cu_will_chmod, "chmod_common")
{
    note_file(draft, ARG(0));
}

/* For fchown and the calls on extended attributes. */
ON_ENTRY(cu_will_write, "mnt_want_write_file")
{
    note_file(draft, (__u64) & ((struct file *)ARG(0))->f_path);
}

ON_ENTRY(cu_will_cut, "do_truncate")
{
    struct file *file = (struct file *)ARG(4);

    if (file)
        note_file(draft, (__u64)&file->f_path);
}

/* An overlay goes on to set attributes of its own. */
GLOBAL int note_attribute(struct draft *draft, __u64 name)
{
    __u8 type = calls[current_call()].type;
    struct thread *thread;

    if (!draft || !(type == CU_EVENT_SETXATTR || type == CU_EVENT_REMOVEXATTR || is_io_worker()) ||
        !(thread = noting_thread()) || thread->noted[NOTE_ATTRIBUTE])
        return 0;
    begin_note(draft);
    add_kernel_text(draft, CU_PART_ATTRIBUTE, name);
    return keep_note(draft, NOTE_ATTRIBUTE);
}

#define ON_ATTRIBUTE(name, functions)                                                              \
    ON_ENTRY(name, functions)                                                                      \
    {                                                                                              \
        note_attribute(draft, ARG(2));                                                             \
    }

ON_ATTRIBUTE(cu_will_set, "vfs_setxattr")
ON_ATTRIBUTE(cu_will_remove, "vfs_removexattr")
ON_ATTRIBUTE(cu_will_set_acl, "do_set_acl,-")
ON_ATTRIBUTE(cu_will_remove_acl, "vfs_remove_acl,-")
