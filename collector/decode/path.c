/* Makes paths from the sensor's walks and from the text that a process gave. */
#include <inttypes.h>
#include <sys/sysmacros.h>

#include "collector/decode/parts.h"

/* A walk's names run from the file upwards, so the path is written from its end. */
static void put_walk(struct cu_buf *out, struct cu_bytes names)
{
    uint8_t *end = cu_buf_room(out, names.size) + names.size;
    struct cu_bytes name;

    out->size += names.size;
    while (cu_take_until(&names, '\0', &name)) {
        end -= name.size;
        memcpy(end, name.data, name.size);
        *--end = '/';
    }
}

static struct cu_bytes pseudo_name(const struct cu_event_part *walk)
{
    return cu_span(walk->bytes.data, walk->bytes.size ? walk->bytes.size - 1 : 0);
}

/* The names that /proc/PID/fd shows, without " (deleted)". */
static void put_pseudo(struct cu_buf *out, const struct cu_event_part *walk)
{
    uint64_t inode = walk->walk.inode;

    switch (walk->pseudo) {
    case CU_PSEUDO_PIPE:
        cu_buf_printf(out, "pipe:[%" PRIu64 "]", inode);
        break;
    case CU_PSEUDO_SOCKET:
        cu_buf_printf(out, "socket:[%" PRIu64 "]", inode);
        break;
    case CU_PSEUDO_PIDFD:
        cu_buf_puts(out, "anon_inode:[pidfd]");
        break;
    case CU_PSEUDO_NAMESPACE:
        cu_buf_put(out, pseudo_name(walk));
        cu_buf_printf(out, ":[%" PRIu64 "]", inode);
        break;
    default:
        cu_buf_puts(out, walk->pseudo == CU_PSEUDO_ANONYMOUS ? "anon_inode:" : "/");
        cu_buf_put(out, pseudo_name(walk));
    }
}

/* ".." stays, since it need not undo the name before it: that may be a symbolic link. */
static void put_tidily(struct cu_buf *out, struct cu_bytes text, bool rooted)
{
    struct cu_bytes name;

    while (cu_take_until(&text, '/', &name)) {
        if (!name.size || cu_equal(name, cu_str(".")))
            continue;
        if (rooted || out->size)
            cu_buf_putc(out, '/');
        cu_buf_put(out, name);
    }
}

/* The deepest whole names that fit, with no slash in front to pass them off as absolute. */
static struct cu_bytes deepest(struct cu_bytes path)
{
    size_t kept = CU_MIN(path.size, CU_PATH_MAX);
    struct cu_bytes tail = cu_span(path.data + path.size - kept, kept);
    const uint8_t *slash = memchr(tail.data, '/', tail.size);

    return slash ? cu_span(slash + 1, (size_t)(tail.data + kept - slash - 1)) : tail;
}

uint64_t cu_decode_path(struct cu_decoding *decoding, enum cu_field field,
                        const struct cu_event_part *walk, const struct cu_event_part *text)
{
    bool walked = walk && walk->present;
    bool given = text && text->present;
    bool walk_cut = walked && walk->flags & CU_PART_CUT;
    bool text_cut = given && text->flags & CU_PART_CUT;
    bool rooted = walked || (given && cu_starts_with(text->bytes, cu_str("/")));
    struct cu_buf *out;
    struct cu_bytes path;

    if (given ? text->flags & CU_PART_UNREADABLE : !walked)
        return 0;
    out = cu_decoding_text(decoding);
    if (walked && walk->pseudo)
        put_pseudo(out, walk);
    else if (walked)
        put_walk(out, walk->bytes);
    if (given)
        put_tidily(out, text->bytes, rooted);
    if (!out->size && (rooted || text->bytes.size))
        cu_buf_putc(out, rooted ? '/' : '.');

    path = cu_buf_view(out);
    cu_set_bytes(decoding->record, field,
                 walk_cut || path.size > CU_PATH_MAX ? deepest(path) : path);
    if (!walk_cut && !text_cut && path.size <= CU_PATH_MAX)
        return 0;

    cu_set_flag(decoding->record, CU_F_TRUNCATED);
    if (text_cut || (walk_cut && walk->walk.size < walk->bytes.size))
        return 0;
    return path.size + (walk_cut ? walk->walk.size - walk->bytes.size : 0);
}

static void describe_file(struct cu_record *record, const struct cu_event_part *file)
{
    uint32_t device = file->walk.device;
    bool memory = file->pseudo == CU_PSEUDO_MEMORY;

    cu_set_number(record, CU_F_DEVICE, makedev(device >> 20, device & 0xfffff));
    cu_set_number(record, CU_F_INODE, file->walk.inode);
    if (memory && cu_starts_with(file->bytes, cu_str("memfd:")))
        cu_set_flag(record, CU_F_MEMFD);
    else if (memory || file->flags & CU_PART_DELETED)
        cu_set_flag(record, CU_F_DELETED);
}

void cu_decode_subject(struct cu_decoding *decoding)
{
    const struct cu_event_part *file = &decoding->parts[CU_PART_FILE];
    const struct cu_event_part *text = &decoding->parts[CU_PART_TEXT];
    uint64_t size = cu_decode_path(decoding, CU_F_PATH, file, text);

    if (size)
        cu_set_number(decoding->record, CU_F_PATH_SIZE, size);
    if (file->present && !text->present)
        describe_file(decoding->record, file);
    else
        cu_set_flag(decoding->record, CU_F_UNRESOLVED);
}
