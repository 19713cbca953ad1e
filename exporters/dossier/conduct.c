#include "exporters/dossier/conduct.h"

#include <ctype.h>
#include <linux/capability.h>

enum {
    FEW = 20,
    MANY = 60,
    /* A record's error is Linux's number, wherever it is read. */
    LINUX_ENOENT = 2,
};

static const char *const severities[CU_REPORT_SEVERITIES] = {"critical", "high", "medium", "low",
                                                             "info"};

void cu_conduct_free(struct cu_conduct *conduct)
{
    struct cu_census *all[] = {&conduct->rules,    &conduct->programs,     &conduct->commands,
                               &conduct->postures, &conduct->changes,      &conduct->directories,
                               &conduct->files,    &conduct->destinations, &conduct->listeners,
                               &conduct->reported, &conduct->digests,      &conduct->outcomes,
                               &conduct->names};

    for (size_t i = 0; i < CU_COUNT(all); i++)
        cu_census_free(all[i]);
    for (size_t i = 0; i < CU_COUNT(conduct->findings); i++)
        cu_census_free(&conduct->findings[i]);
    for (size_t i = 0; i < CU_COUNT(conduct->texts); i++)
        cu_buf_free(&conduct->texts[i]);
}

static bool is(struct cu_bytes text, const char *word)
{
    return cu_equal(text, cu_str(word));
}

static bool holds_any(struct cu_bytes text, const char *bytes)
{
    while (text.size && *bytes)
        if (memchr(text.data, *bytes++, text.size))
            return true;
    return false;
}

static void put_with_port(struct cu_buf *out, struct cu_bytes host, const struct cu_record *record)
{
    bool has_port = cu_has(record, CU_F_PORT), bracketed = has_port && holds_any(host, ":");

    cu_buf_puts(out, bracketed ? "[" : "");
    cu_buf_put(out, host);
    cu_buf_puts(out, bracketed ? "]" : "");
    if (has_port) {
        cu_buf_putc(out, ':');
        cu_buf_decimal(out, cu_get_number(record, CU_F_PORT));
    }
}

/* A backed name comes first, and a claimed one last. */
static struct cu_bytes address_of(const struct cu_record *record, struct cu_buf *out)
{
    struct cu_bytes address = cu_get_bytes(record, CU_F_ADDRESS);
    struct cu_bytes name = cu_get_bytes(record, CU_F_NAME);
    bool backed = name.size && cu_has(record, CU_F_BACKED);

    cu_buf_set(out, cu_str(""));
    put_with_port(out, backed ? name : address, record);
    if (name.size) {
        cu_buf_puts(out, backed ? " (" : " (claims ");
        cu_buf_put(out, backed ? address : name);
        cu_buf_putc(out, ')');
    }
    return out->size ? cu_buf_view(out) : address;
}

static struct cu_bytes target_of(const struct cu_record *record, struct cu_buf *out)
{
    if (cu_has(record, CU_F_ADDRESS))
        return address_of(record, out);
    if (!cu_has(record, CU_F_TARGET_PID))
        return cu_get_bytes(record, cu_has(record, CU_F_PATH) ? CU_F_PATH : CU_F_NAME);
    cu_buf_set(out, cu_str("pid "));
    cu_buf_decimal(out, cu_get_number(record, CU_F_TARGET_PID));
    return cu_buf_view(out);
}

static void note_finding(struct cu_conduct *conduct, const struct cu_event *event,
                         struct cu_bytes by)
{
    const struct cu_record *record = event->record;
    struct cu_bytes rule = cu_get_bytes(record, CU_F_RULE);
    size_t rank = 0;

    while (rank + 1 < CU_REPORT_SEVERITIES &&
           !is(cu_get_bytes(record, CU_F_SEVERITY), severities[rank]))
        rank++;
    CU_CENSUS_ADD(&conduct->rules, event, rule, cu_str(severities[rank]));
    CU_CENSUS_ADD(&conduct->findings[rank], event, rule, cu_get_bytes(record, CU_F_REASON),
                  target_of(record, &conduct->texts[0]), cu_get_bytes(record, CU_F_TO), by,
                  cu_str(cu_has(record, CU_F_FAILED) ? "failed" : "done"));
}

/* Quoted as for a shell, so that the bounds of each argument show. */
static void put_argument(struct cu_buf *out, struct cu_bytes argument)
{
    bool quoted = !argument.size || holds_any(argument, " '\"");

    cu_buf_puts(out, quoted ? "'" : "");
    for (size_t i = 0; i < argument.size; i++) {
        if (argument.data[i] == '\'')
            cu_buf_puts(out, "'\\'");
        cu_buf_putc(out, argument.data[i]);
    }
    cu_buf_puts(out, quoted ? "'" : "");
}

static struct cu_bytes command_line(const struct cu_record *record, struct cu_buf *out)
{
    struct cu_bytes rest = cu_get_bytes(record, CU_F_ARGV), argument;

    for (out->size = 0; out->size <= CU_SHOWN_TEXT && cu_texts_take(&rest, &argument);) {
        cu_buf_puts(out, out->size ? " " : "");
        put_argument(out, cu_shown_part(argument, CU_SHOWN_TEXT));
    }
    return cu_buf_view(out);
}

static void note_posture(struct cu_conduct *conduct, const struct cu_event *event)
{
    const struct cu_record *record = event->record;
    struct cu_bytes rest = cu_get_bytes(record, CU_F_HOST_NAMESPACES), name;
    struct cu_buf *shared = &conduct->texts[0], *user = &conduct->texts[1];
    bool files = false, users = false, powers;
    uint64_t capabilities = 0;

    for (shared->size = 0; cu_texts_take(&rest, &name); cu_buf_put(shared, name)) {
        files |= is(name, "mnt");
        users |= is(name, "user");
        cu_buf_puts(shared, shared->size ? " " : "");
    }
    cu_unhex(cu_get_bytes(record, CU_F_CAPABILITIES), &capabilities, sizeof capabilities);
    powers = users && be64toh(capabilities) >> CAP_SYS_ADMIN & 1;
    conduct->unconfined += powers || files;
    conduct->as_host_root += powers;
    user->size = 0;
    cu_buf_decimal(user, cu_get_number(record, CU_F_EUID));
    CU_CENSUS_ADD(&conduct->postures, event,
                  cu_str(powers ? "host_root" : (files ? "host_files" : "confined")),
                  cu_buf_view(shared), cu_buf_view(user), cu_get_bytes(record, CU_F_CAPABILITIES),
                  cu_get_bytes(record, CU_F_SECCOMP),
                  cu_str(cu_has(record, CU_F_NO_NEW_PRIVS) ? "yes" : "no"));
}

static void note_digest(struct cu_conduct *conduct, const struct cu_event *event,
                        enum cu_field path, enum cu_field digest, enum cu_field reason)
{
    struct cu_buf *hex = &conduct->texts[0];

    hex->size = 0;
    cu_buf_hex(hex, cu_get_bytes(event->record, digest));
    CU_CENSUS_ADD(&conduct->digests, event, cu_get_bytes(event->record, path), cu_buf_view(hex),
                  cu_get_bytes(event->record, reason));
}

/* An exec that lacks a word on either file is counted by its `digest` record, which has both. */
static void note_digests(struct cu_conduct *conduct, const struct cu_event *event)
{
    const struct cu_record *record = event->record;
    bool script = cu_has(record, CU_F_SCRIPT);

    if ((!cu_has(record, CU_F_SHA256) && !cu_has(record, CU_F_REASON)) ||
        (script && !cu_has(record, CU_F_SCRIPT_SHA256) && !cu_has(record, CU_F_SCRIPT_REASON)))
        return;
    note_digest(conduct, event, CU_F_PATH, CU_F_SHA256, CU_F_REASON);
    if (script)
        note_digest(conduct, event, CU_F_SCRIPT, CU_F_SCRIPT_SHA256, CU_F_SCRIPT_REASON);
}

static void note_command(struct cu_conduct *conduct, const struct cu_event *event,
                         struct cu_bytes by)
{
    const struct cu_record *record = event->record;
    struct cu_bytes program =
        cu_get_bytes(record, cu_has(record, CU_F_SCRIPT) ? CU_F_SCRIPT : CU_F_PATH);

    CU_CENSUS_ADD(&conduct->programs, event, program);
    CU_CENSUS_ADD(&conduct->commands, event, command_line(record, &conduct->texts[0]), program, by);
    note_digests(conduct, event);
    if (cu_has(record, CU_F_HOST_NAMESPACES))
        note_posture(conduct, event);
}

static bool is_numbered(struct cu_bytes path, const char *stem)
{
    size_t at = strlen(stem);

    if (!cu_starts_with(path, cu_str(stem)) || path.size == at)
        return false;
    while (at < path.size && isdigit(path.data[at]))
        at++;
    return at == path.size;
}

static bool stores_nothing(struct cu_bytes path)
{
    static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                          "/dev/tty",    "/dev/ptmx",    "/dev/pts/ptmx",
                                          "/dev/random", "/dev/urandom", "/dev/console"};

    if (!cu_starts_with(path, cu_str("/dev/")))
        return cu_starts_with(path, cu_str("pipe:")) || cu_starts_with(path, cu_str("socket:"));
    for (size_t i = 0; i < CU_COUNT(devices); i++)
        if (is(path, devices[i]))
            return true;
    return is_numbered(path, "/dev/pts/") || is_numbered(path, "/dev/tty");
}

/* NULL if the record changes no file. */
static const char *change_of(const struct cu_record *record)
{
    struct cu_bytes access = cu_get_bytes(record, CU_F_ACCESS);

    switch (cu_type_of(record)) {
    case CU_FILE_OPEN:
        /* O_TRUNC empties even a file that is opened for reading. */
        if (!is(access, "write") && !is(access, "readwrite") && !cu_has(record, CU_F_SIZE))
            return NULL;
        return stores_nothing(cu_get_bytes(record, CU_F_PATH)) ? NULL : "written";
    case CU_FILE_TRUNCATE:
        return "written";
    case CU_FILE_CREATE:
    case CU_FILE_MKDIR:
    case CU_FILE_SYMLINK:
        return "created";
    case CU_FILE_LINK:
        return "linked";
    case CU_FILE_RENAME:
        return "renamed";
    case CU_FILE_DELETE:
    case CU_FILE_RMDIR:
        return "deleted";
    case CU_FILE_CHMOD:
    case CU_FILE_CHOWN:
    case CU_FILE_SETXATTR:
        return "altered";
    default:
        return NULL;
    }
}

static struct cu_bytes directory_of(struct cu_bytes path)
{
    while (path.size && path.data[path.size - 1] != '/')
        path.size--;
    return path;
}

static void note_change(struct cu_conduct *conduct, const struct cu_event *event,
                        const char *change, struct cu_bytes by)
{
    struct cu_bytes path = cu_get_bytes(event->record, CU_F_PATH);
    struct cu_bytes to = cu_get_bytes(event->record, CU_F_TO);
    uint64_t type = cu_type_of(event->record);

    CU_CENSUS_ADD(&conduct->changes, event, cu_str(change));
    CU_CENSUS_ADD(&conduct->directories, event,
                  directory_of(type == CU_FILE_RENAME || type == CU_FILE_LINK ? to : path));
    CU_CENSUS_ADD(&conduct->files, event, path, to, cu_str(change), by);
}

static const char *outcome_of(const struct cu_record *record)
{
    if (cu_has(record, CU_F_PENDING))
        return "pending";
    if (cu_has(record, CU_F_ERROR))
        return "failed";
    return cu_type_of(record) == CU_NET_SEND ? "sent" : "connected";
}

/* The C library looks for sockets that are not there, and tools talk to custody itself. */
static bool is_routine(const struct cu_record *record)
{
    struct cu_bytes path = cu_get_bytes(record, CU_F_ADDRESS), stem = cu_str("/run/custody/"), part;

    if (cu_get_number(record, CU_F_ERROR) == LINUX_ENOENT)
        return true;
    return cu_starts_with(path, stem) && cu_take_span(&path, stem.size, &part) &&
           cu_take_until(&path, '/', &part) && !holds_any(part, ".") && is(path, "socket");
}

static void note_network(struct cu_conduct *conduct, const struct cu_event *event,
                         struct cu_bytes by, struct cu_doings *doings)
{
    const struct cu_record *record = event->record;
    struct cu_bytes address = address_of(record, &conduct->texts[0]);
    struct cu_bytes protocol = cu_get_bytes(record, CU_F_PROTOCOL);

    if (cu_type_of(record) == CU_NET_LISTEN) {
        if (!cu_has(record, CU_F_ERROR))
            CU_CENSUS_ADD(&conduct->listeners, event, address, protocol, by);
    } else if (cu_type_of(record) == CU_NET_OUTCOME) {
        CU_CENSUS_ADD(&conduct->outcomes, event, address, protocol, cu_str(outcome_of(record)), by);
    } else if (!is_routine(record)) {
        CU_CENSUS_ADD(&conduct->destinations, event, address, protocol, cu_str(outcome_of(record)),
                      by);
        doings->connections = 1;
    }
}

static void note_name(struct cu_conduct *conduct, const struct cu_event *event, struct cu_bytes by)
{
    const struct cu_record *record = event->record;
    const char *use = cu_type_of(record) == CU_NET_DNS ? "asked"
                      : cu_has(record, CU_F_BACKED)    ? "backed"
                                                       : "claimed";

    if (cu_has(record, CU_F_NAME) && !cu_has(record, CU_F_RCODE))
        CU_CENSUS_ADD(&conduct->names, event, cu_get_bytes(record, CU_F_NAME), cu_str(use), by);
}

struct cu_doings cu_conduct_add(struct cu_conduct *conduct, const struct cu_event *event,
                                struct cu_bytes by)
{
    const struct cu_record *record = event->record;
    bool done = !cu_has(record, CU_F_ERROR);
    const char *change = done ? change_of(record) : NULL;
    uint64_t type = cu_type_of(record);
    struct cu_doings doings = {.events = 1,
                               .commands = type == CU_PROCESS_EXEC && done,
                               .changes = change != NULL,
                               .findings = type == CU_FINDING};

    if (change)
        note_change(conduct, event, change, by);
    else if (type == CU_FILE_OPEN)
        conduct->reads += done && is(cu_get_bytes(record, CU_F_ACCESS), "read");
    else if (doings.commands)
        note_command(conduct, event, by);
    else if (type == CU_PROCESS_DIGEST)
        note_digests(conduct, event);
    else if (doings.findings)
        note_finding(conduct, event, by);
    else if (type == CU_NET_CONNECT || type == CU_NET_SEND || type == CU_NET_LISTEN ||
             type == CU_NET_OUTCOME)
        note_network(conduct, event, by, &doings);
    else if (type == CU_NET_DNS || type == CU_NET_TLS)
        note_name(conduct, event, by);
    else if (cu_type_is(type, "report"))
        CU_CENSUS_ADD(&conduct->reported, event, cu_str(cu_type_info(type)->op));
    return doings;
}

void cu_conduct_json(const struct cu_conduct *conduct, json_t *report)
{
    json_t *section = cu_member_object(report, "findings");

    cu_set_member(section, "rules", cu_census_json(&conduct->rules, "rule severity", MANY));
    for (size_t i = 0; i < CU_REPORT_SEVERITIES; i++)
        cu_set_member(
            section, severities[i],
            cu_census_json(&conduct->findings[i], "rule reason target to by outcome", MANY));
    section = cu_member_object(report, "commands");
    cu_set_member(section, "programs", cu_census_json(&conduct->programs, "program", FEW));
    cu_set_member(section, "lines", cu_census_json(&conduct->commands, "line program by", MANY));
    cu_set_member(section, "digests",
                  cu_census_json(&conduct->digests, "program sha256 reason", MANY));
    cu_set_member(section, "reported", cu_census_json(&conduct->reported, "op", FEW));
    section = cu_member_object(report, "files");
    cu_set_member(section, "changes", cu_census_json(&conduct->changes, "change", FEW));
    cu_set_member(section, "directories", cu_census_json(&conduct->directories, "path", FEW));
    cu_set_member(section, "paths", cu_census_json(&conduct->files, "path to change by", MANY));
    cu_set_figure(section, "reads", conduct->reads);
    section = cu_member_object(report, "network");
    cu_set_member(section, "destinations",
                  cu_census_json(&conduct->destinations, "address protocol outcome by", MANY));
    cu_set_member(section, "outcomes",
                  cu_census_json(&conduct->outcomes, "address protocol outcome by", MANY));
    cu_set_member(section, "names", cu_census_json(&conduct->names, "name use by", MANY));
    cu_set_member(section, "listeners",
                  cu_census_json(&conduct->listeners, "address protocol by", FEW));
    cu_set_member(report, "posture",
                  cu_census_json(&conduct->postures,
                                 "confinement shares uid capabilities seccomp no_new_privs", FEW));
}
