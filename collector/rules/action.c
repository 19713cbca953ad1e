#include "collector/rules/action.h"

#include "base/path.h"
#include "collector/rules/escape.h"
#include "schema/address.h"
#include "schema/outcome.h"

void cu_judge_free(struct cu_judge *judge)
{
    for (size_t i = 0; i < CU_COUNT(judge->tidy); i++)
        cu_buf_free(&judge->tidy[i]);
}

/* Only a path that came from an argument can hold `..`. */
static struct cu_bytes path_in(const struct cu_record *record, enum cu_field field,
                               struct cu_buf *room)
{
    if (!cu_has(record, field) || !cu_has(record, CU_F_UNRESOLVED))
        return cu_get_bytes(record, field);
    cu_path_tidy(cu_get_bytes(record, field), room);
    return cu_buf_view(room);
}

static unsigned file_triggers(const struct cu_record *record)
{
    struct cu_bytes access = cu_get_bytes(record, CU_F_ACCESS);
    /* A second name for a file is a way to read it that no path rule would see. */
    bool reads = cu_type_of(record) == CU_FILE_LINK ||
                 (cu_type_of(record) == CU_FILE_OPEN && cu_starts_with(access, cu_str("read")));

    return (reads ? CU_ON_READ : 0) | (cu_tries_to_write(record) ? CU_ON_WRITE : 0);
}

/* A connect on a UDP socket sends nothing, and libc makes them only to sort addresses. */
static bool tries_to_reach(const struct cu_record *record)
{
    /* A frame may go anywhere. */
    if (!cu_has(record, CU_F_ADDRESS))
        return cu_equal(cu_get_bytes(record, CU_F_PROTOCOL), cu_str("packet"));
    if (cu_address_is_unix(record))
        return cu_get_number(record, CU_F_ERROR) != ENOENT;
    return cu_type_of(record) == CU_NET_SEND ||
           !cu_equal(cu_get_bytes(record, CU_F_PROTOCOL), cu_str("udp"));
}

static void describe(struct cu_judge *judge, const struct cu_record *record,
                     struct cu_action *action)
{
    uint64_t type = cu_type_of(record);

    if (cu_reaches_out(record)) {
        action->triggers = tries_to_reach(record) ? CU_ON_CONNECT : 0;
        if (cu_address_is_unix(record))
            action->paths[0] = path_in(record, CU_F_ADDRESS, &judge->tidy[0]);
        return;
    }
    if (cu_is_about_privilege(record)) {
        action->triggers = cu_escape_triggers(record);
        action->paths[0] = path_in(record, CU_F_PATH, &judge->tidy[0]);
        return;
    }
    /* Programs look for files that are not there, and make directories that are, all the time. */
    if (cu_has(record, CU_F_ERROR) && !cu_was_refused(record))
        return;
    action->paths[0] = path_in(record, CU_F_PATH, &judge->tidy[0]);
    if (type == CU_SANDBOX_LEAVE) {
        action->triggers = CU_ON_LEAVE;
    } else if (type == CU_GAP_IO_URING) {
        action->triggers = CU_ON_UNSEEN;
    } else if (type == CU_PROCESS_EXEC) {
        action->triggers = CU_ON_EXEC;
        action->paths[1] = cu_get_bytes(record, CU_F_SCRIPT);
        if (cu_has(record, CU_F_MEMFD) || cu_has(record, CU_F_DELETED))
            action->triggers |= CU_ON_FILELESS;
    } else {
        action->triggers = file_triggers(record);
        if (type == CU_FILE_RENAME || type == CU_FILE_LINK)
            action->paths[1] = path_in(record, CU_F_TO, &judge->tidy[1]);
    }
}

static bool may_write(const struct cu_grant *grant, const struct cu_action *action)
{
    uint64_t type = cu_type_of(action->record);

    if (type == CU_FILE_RENAME || type == CU_FILE_LINK)
        return cu_grant_may_write(grant, action->paths[0]) &&
               cu_grant_may_write(grant, action->paths[1]);
    return cu_grant_may_write(grant, action->paths[0]) || cu_has(action->record, CU_F_MEMFD);
}

/* Whoever may reach anything may look its name up. */
static bool may_connect(const struct cu_judge *judge, const struct cu_grant *grant,
                        const struct cu_record *record)
{
    return cu_grant_may_connect(grant, record) ||
           (grant->lists[CU_MAY_CONNECT].size && judge->resolvers &&
            cu_resolvers_include(judge->resolvers, record));
}

static bool is_always_allowed(const struct cu_judge *judge, const struct cu_action *action)
{
    if (cu_reaches_out(action->record))
        return cu_equal(action->paths[0], cu_str(judge->socket));
    return cu_type_of(action->record) == CU_FILE_OPEN && cu_keeps_nothing(action->paths[0]);
}

void cu_action_of(struct cu_judge *judge, const struct cu_record *record,
                  const struct cu_live_chain *chain, struct cu_action *action)
{
    unsigned against = 0;

    *action = (struct cu_action){.record = record};
    describe(judge, record, action);
    for (; chain && action->triggers; chain = chain->parent) {
        const struct cu_grant *grant = &chain->grant;

        if (grant->expires && cu_get_number(record, CU_F_TIME) >= grant->expires)
            against |= CU_ON_EXPIRY;
        if ((action->triggers & CU_ON_WRITE && !may_write(grant, action)) ||
            (action->triggers & CU_ON_CONNECT && !may_connect(judge, grant, record)))
            against |= CU_ON_OUTSIDE_GRANT;
    }
    if (against && !is_always_allowed(judge, action))
        action->triggers |= against;
}
