#include "launch/mcp_calls.h"

#include <sodium.h>

#include "base/clock.h"
#include "base/jsonscan.h"
#include "base/text.h"
#include "launch/draft.h"

struct call {
    json_t *report;
    uint64_t began;
};

struct step {
    struct cu_mcp_calls *calls;
    uint64_t now;
    json_t *out;
};

/* The answer may spell an id another way: "\u00e9" as "é", or 1.0 as 1. */
static struct cu_bytes key_of(struct cu_bytes id, struct cu_buf *key)
{
    char *end;
    long double number;

    if (cu_json_unquote(id, key)) {
        cu_buf_putc(key, '"');
        return cu_buf_view(key);
    }
    cu_buf_set(key, id);
    number = strtold(cu_buf_str(key), &end);
    if (key->size && !*end) {
        key->size = 0;
        cu_buf_printf(key, "%La", number);
    }
    return cu_buf_view(key);
}

/* JSON-RPC ids repeat from one server to the next, so a call gets an id of its own. */
static json_t *new_report(const char *name)
{
    json_t *report = cu_draft_new("tool");

    json_object_set_new(report, "name", json_string(name));
    json_object_set_new(report, "call_id",
                        json_sprintf("mcp-%08x%08x", randombytes_random(), randombytes_random()));
    return report;
}

static void finish(const struct step *step, struct call *call, struct cu_bytes output, bool failed)
{
    if (output.size)
        cu_draft_payload(call->report, CU_OUTPUT, output);
    json_object_set_new(call->report, "failed", json_boolean(failed));
    json_object_set_new(call->report, "duration_ms",
                        json_real((double)(step->now - call->began) / CU_MILLISECOND));
    json_array_append_new(step->out, call->report);
    free(call);
}

static void close_call(const struct step *step, struct cu_bytes id, struct cu_bytes output,
                       bool failed)
{
    CU_AUTO_BUF struct cu_buf key = {0};
    struct call *call = cu_map_get(&step->calls->open, key_of(id, &key));

    if (!call)
        return;
    cu_map_remove(&step->calls->open, cu_buf_view(&key));
    finish(step, call, output, failed);
}

static void open_call(const struct step *step, struct cu_bytes id, struct cu_bytes params)
{
    struct cu_bytes arguments = cu_json_find(params, "arguments");
    json_t *report = new_report("(unnamed)"), *notice;
    CU_AUTO_BUF struct cu_buf key = {0};
    struct call *call;

    cu_draft_json_name(report, "name", cu_json_find(params, "name"));
    cu_draft_json_name(report, "traceparent",
                       cu_json_find(cu_json_find(params, "_meta"), "traceparent"));
    notice = json_deep_copy(report);
    if (arguments.size)
        cu_draft_payload(report, CU_INPUT, arguments);
    if (!id.size) {
        json_decref(notice);
        json_array_append_new(step->out, report);
        return;
    }
    close_call(step, id, cu_str(""), true);
    call = cu_alloc(sizeof *call);
    *call = (struct call){report, step->now};
    cu_map_put(&step->calls->open, key_of(id, &key), call);
    json_object_set_new(notice, "type", json_string("call"));
    json_array_append_new(step->out, notice);
}

static void from_client(const struct step *step, struct cu_bytes message)
{
    CU_AUTO_BUF struct cu_buf method = {0};

    cu_json_unquote(cu_json_find(message, "method"), &method);
    if (cu_equal(cu_buf_view(&method), cu_str("tools/call")))
        open_call(step, cu_json_find(message, "id"), cu_json_find(message, "params"));
    else if (cu_equal(cu_buf_view(&method), cu_str("notifications/cancelled")))
        close_call(step, cu_json_find(cu_json_find(message, "params"), "requestId"), cu_str(""),
                   true);
}

/* The server's own requests have ids too, but neither a result nor an error. */
static void from_server(const struct step *step, struct cu_bytes message)
{
    struct cu_bytes result, error;

    if (!cu_map_size(&step->calls->open))
        return;
    result = cu_json_find(message, "result");
    error = cu_json_find(message, "error");
    if (error.size && !cu_equal(error, cu_str("null")))
        close_call(step, cu_json_find(message, "id"), error, true);
    else if (result.size)
        close_call(step, cu_json_find(message, "id"), result,
                   cu_equal(cu_json_find(result, "isError"), cu_str("true")));
}

static void follow(const struct step *step, const struct cu_lines *line,
                   void (*take)(const struct step *, struct cu_bytes))
{
    struct cu_bytes text = cu_buf_view(&line->text), part;

    if (line->too_long)
        json_array_append_new(step->out, new_report("(too long to read)"));
    if (cu_starts_with(text, cu_str("\xef\xbb\xbf")))
        cu_take_span(&text, 3, &part);
    text = cu_text_trim(text);
    if (cu_starts_with(text, cu_str("[")))
        cu_take_span(&text, 1, &part);
    while (cu_json_take_item(&text, &part))
        take(step, part);
}

void cu_mcp_from_client(struct cu_mcp_calls *calls, const struct cu_lines *line, uint64_t now,
                        json_t *out)
{
    follow(&(struct step){calls, now, out}, line, from_client);
}

void cu_mcp_from_server(struct cu_mcp_calls *calls, const struct cu_lines *line, uint64_t now,
                        json_t *out)
{
    follow(&(struct step){calls, now, out}, line, from_server);
}

void cu_mcp_end(struct cu_mcp_calls *calls, uint64_t now, json_t *out)
{
    struct call *call;

    CU_MAP_EACH (call, &calls->open)
        finish(&(struct step){calls, now, out}, call, cu_str(""), true);
    cu_map_clear(&calls->open, NULL);
}
