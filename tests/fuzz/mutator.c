/* Most changes to bytes leave JSON that Jansson refuses, so that our code never sees it. Where a
 * line of the input is JSON, this mostly changes one of its values instead. */
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

static unsigned short state[3];

static size_t below(size_t limit)
{
    return (size_t)nrand48(state) % limit;
}

static json_t *changed_string(const json_t *old)
{
    char text[512];
    size_t size = CU_MIN(json_string_length(old), sizeof text);

    memcpy(text, json_string_value(old), size);
    size = LLVMFuzzerMutate((uint8_t *)text, size, sizeof text);
    return json_stringn(text, size) ?: json_string("\xc3\xa9\xe2\x80\xae\n");
}

/* Lengths on either side of the product's limits. */
static json_t *repeated(const json_t *old)
{
    size_t count = ((size_t)64 << below(3)) - 2 + below(4);
    CU_AUTO_BUF struct cu_buf text = {0};
    json_t *list;

    if (json_array_size(old)) {
        for (list = json_array(); count--;)
            json_array_append(list, json_array_get(old, 0));
        return list;
    }
    cu_buf_puts(&text, json_string_value(old) ?: "");
    while (text.size < count)
        cu_buf_puts(&text, count % 3 ? "a" : "\xc3\xa9");
    return json_string(cu_buf_str(&text));
}

static json_t *changed(const json_t *old)
{
    static const char *const others[] = {
        "null", "true", "false", "0",      "-1",   "0.5",  "1e300",      "9223372036854775807",
        "\"\"", "[]",   "{}",    "[\"\"]", "[{}]", "1000", "4294967296", "\"none\""};
    size_t way = below(8);

    if (way < 5 && json_is_string(old))
        return changed_string(old);
    if (way == 5)
        return repeated(old);
    if (way == 6 && below(2))
        return json_pack("[o]", json_deep_copy(old));
    return json_loads(others[below(CU_COUNT(others))], JSON_DECODE_ANY, NULL);
}

static void change_within(json_t *value)
{
    size_t count = json_array_size(value) + json_object_size(value), at = below(count + !count);
    void *member = json_object_iter(value);
    json_t *child;

    for (size_t i = 0; member && i < at; i++)
        member = json_object_iter_next(value, member);
    child = member ? json_object_iter_value(member) : json_array_get(value, at);
    if (!child)
        return;
    if (json_array_size(child) + json_object_size(child) && below(4))
        change_within(child);
    else if (!below(8))
        member ? json_object_del(value, json_object_iter_key(member))
               : json_array_remove(value, at);
    else if (member)
        json_object_iter_set_new(value, member, changed(child));
    else if (below(2))
        json_array_set_new(value, at, changed(child));
    else
        json_array_append_new(value, changed(child));
}

/* Gives the new size, or zero if the line around `at` is no JSON or would not fit. */
static size_t change_line(uint8_t *data, size_t size, size_t most, size_t at)
{
    const uint8_t *before = memrchr(data + 1, '\n', at - 1);
    const uint8_t *after = memchr(data + at, '\n', size - at);
    size_t start = before ? (size_t)(before + 1 - data) : 1;
    size_t end = after ? (size_t)(after - data) : size;
    CU_AUTO_JSON json_t *value =
        json_loadb((const char *)data + start, end - start, JSON_ALLOW_NUL, NULL);
    CU_AUTO_FREE char *text = NULL;
    size_t length;

    if (!value)
        return 0;
    change_within(value);
    text = json_dumps(value, JSON_COMPACT);
    length = strlen(text);
    if (start + length + size - end > most)
        return 0;
    memmove(data + start + length, data + end, size - end);
    memmove(data + start, text, length);
    return start + length + size - end;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    size_t result = 0;

    state[0] = 0;
    state[1] = (unsigned short)seed;
    state[2] = (unsigned short)(seed >> 16);
    if (size > 2 && below(4))
        result = change_line(data, size, most, 1 + below(size - 1));
    return result ? result : LLVMFuzzerMutate(data, size, most);
}
