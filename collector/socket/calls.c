#include "collector/socket/calls.h"

#include <ctype.h>

#include "base/clock.h"
#include "collector/identity/chain.h"
#include "schema/report.h"

/* A call that was denied may never be closed, and must not claim later programs by time alone. */
#define FRESH_FOR (10 * CU_MINUTE)

/* Every open call is sought in every exec, and a sandbox must not make that slow. */
enum {
    COMMAND_COMPARED = 4096,
    LINE_SEARCHED = 16384,
};

enum fit {
    UNFIT,
    MENTIONED,
    RUN
};

struct call {
    struct cu_buf id, hops;
    struct cu_buf command; /* As add_words() leaves it; empty if it has none. */
    struct cu_buf session; /* Empty for a sub-agent's call, which may outlast a prompt. */
    uint64_t chain, opened;
    bool delegates; /* It runs a sub-agent, whose calls have their own reports. */
    bool found;     /* An exec has had its command. */
};

static void free_call(void *pointer)
{
    struct call *call = pointer;

    cu_buf_free(&call->id);
    cu_buf_free(&call->hops);
    cu_buf_free(&call->command);
    cu_buf_free(&call->session);
    free(call);
}

void cu_calls_free(struct cu_calls *calls)
{
    cu_map_clear(&calls->open, free_call);
}

void cu_calls_close(struct cu_calls *calls, const char *id)
{
    struct call *call = cu_map_get(&calls->open, cu_str(id));

    if (call) {
        cu_map_remove(&calls->open, cu_str(id));
        free_call(call);
    }
}

void cu_calls_close_turn(struct cu_calls *calls, const char *session)
{
    struct call *call;

    CU_MAP_EACH (call, &calls->open)
        if (cu_equal(cu_buf_view(&call->session), cu_str(session)))
            cu_calls_close(calls, cu_buf_str(&call->id));
}

static void end_word(struct cu_buf *out)
{
    if (!out->size || out->data[out->size - 1] != ' ')
        cu_buf_putc(out, ' ');
}

/* Puts one space before each word, and drops quotes: an agent quotes a command again for a shell.
 */
static void add_words(struct cu_buf *out, struct cu_bytes text, size_t limit)
{
    end_word(out);
    for (size_t i = 0; i < CU_MIN(text.size, limit); i++) {
        if (isspace(text.data[i]))
            end_word(out);
        else if (!strchr("'\"\\", text.data[i]))
            cu_buf_putc(out, text.data[i]);
    }
    if (text.size <= limit)
        end_word(out);
}

static void add_hop(struct cu_buf *hops, const char *type, const json_t *request, const char *key)
{
    struct cu_record hop = {0};

    cu_set_text(&hop, CU_F_HOP_TYPE, type);
    cu_set_text(&hop, CU_F_HOP_ID, cu_member(request, key));
    cu_set_text(&hop, CU_F_ASSURANCE, "claimed");
    cu_set_flag(&hop, CU_F_INFERRED);
    if (!strcmp(type, "tool")) {
        cu_set_text(&hop, CU_F_CALL_ID, cu_member(request, "call_id"));
        cu_trace_describe(request, &hop);
    }
    cu_record_encode(&hop, hops);
}

int cu_calls_open(struct cu_calls *calls, const json_t *request, uint64_t chain, uint64_t now)
{
    const char *command = cu_member(request, "command"), *name = cu_member(request, "name");
    struct call *call;

    CU_TRY(cu_call_check(request));
    cu_calls_close(calls, cu_member(request, "call_id"));
    CU_MAP_EACH (call, &calls->open)
        if (cu_map_size(&calls->open) >= CU_CALLS_MAX)
            cu_calls_close(calls, cu_buf_str(&call->id));

    call = cu_alloc(sizeof *call);
    *call = (struct call){.chain = chain, .opened = now};
    cu_buf_puts(&call->id, cu_member(request, "call_id"));
    call->delegates = !strcmp(name, "Agent") || !strcmp(name, "Task");
    if (command)
        add_words(&call->command, cu_str(command), COMMAND_COMPARED);
    if (cu_member(request, "agent"))
        add_hop(&call->hops, "agent", request, "agent");
    else if (cu_member(request, "session"))
        cu_buf_puts(&call->session, cu_member(request, "session"));
    add_hop(&call->hops, "tool", request, "name");
    cu_map_put(&calls->open, cu_buf_view(&call->id), call);
    return 0;
}

static bool has_inferred_hop(struct cu_bytes hops)
{
    struct cu_record hop;

    while (hops.size && cu_record_decode(&hops, &hop) == 0)
        if (cu_has(&hop, CU_F_INFERRED))
            return true;
    return false;
}

static bool could_be_its(const struct call *call, const struct cu_candidate *exec)
{
    return exec->started >= call->opened &&
           (call->chain == CU_ANY_CHAIN ? !has_inferred_hop(exec->hops)
                                        : call->chain == exec->chain);
}

static bool contains(struct cu_bytes line, struct cu_bytes part)
{
    return memmem(line.data, line.size, part.data, part.size);
}

/* Claude Code puts each command in a script that itself has `true` and `pwd`, so a mention says
 * less than a place where a shell would run it. */
static enum fit fit_of(const struct call *call, struct cu_bytes line)
{
    static const char *const leads[] = {" eval", " -c", " -lc"};
    struct cu_bytes command = cu_buf_view(&call->command);
    CU_AUTO_BUF struct cu_buf led = {0};

    if (command.size <= strlen(" ") || !contains(line, command))
        return UNFIT;
    if (cu_starts_with(line, command))
        return RUN;
    for (size_t i = 0; i < CU_COUNT(leads); i++) {
        cu_buf_set(&led, cu_str(leads[i]));
        cu_buf_put(&led, command);
        if (contains(line, cu_buf_view(&led)))
            return RUN;
    }
    return call->found ? UNFIT : MENTIONED;
}

/* The longest command is the surest. Of two alike, each takes one exec, in order. */
static bool is_surer(const struct call *call, const struct call *other)
{
    return call->command.size == other->command.size ? other->found && !call->found
                                                     : call->command.size > other->command.size;
}

static struct call *by_command(const struct cu_calls *calls, const struct cu_candidate *exec,
                               struct cu_bytes line, enum fit least)
{
    struct call *call, *best = NULL;

    CU_MAP_EACH (call, &calls->open) {
        enum fit fit = could_be_its(call, exec) ? fit_of(call, line) : UNFIT;

        if (fit > least || (fit == least && (!best || is_surer(call, best)))) {
            best = call;
            least = fit;
        }
    }
    if (best)
        best->found = true;
    return best;
}

/* No join is better than a wrong one, so it must be the only call that could have started it. */
static struct call *by_time(const struct cu_calls *calls, const struct cu_candidate *exec)
{
    struct call *call, *only = NULL;

    CU_MAP_EACH (call, &calls->open) {
        if (!could_be_its(call, exec) || call->found || call->delegates ||
            exec->started - call->opened >= FRESH_FOR)
            continue;
        if (only)
            return NULL;
        only = call;
    }
    return only;
}

/* The programs that report calls run while other calls are open. */
static bool is_reporter(struct cu_bytes line)
{
    return contains(line, cu_str(" hook claude-code ")) || contains(line, cu_str("custody emit "));
}

bool cu_calls_join(struct cu_calls *calls, const struct cu_candidate *exec, struct cu_buf *hops)
{
    struct cu_bytes argv = exec->argv, argument;
    CU_AUTO_BUF struct cu_buf line = {0};
    const struct call *call;
    bool reports;

    end_word(&line);
    while (line.size < LINE_SEARCHED && cu_texts_take(&argv, &argument))
        add_words(&line, argument, LINE_SEARCHED - line.size);
    reports = is_reporter(cu_buf_view(&line));
    call = by_command(calls, exec, cu_buf_view(&line), reports ? RUN : MENTIONED);
    if (!call && !reports)
        call = by_time(calls, exec);
    if (call)
        cu_buf_put(hops, cu_buf_view(&call->hops));
    return call != NULL;
}
