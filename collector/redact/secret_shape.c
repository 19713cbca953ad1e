/* Secrets that are known by their own look, wherever they stand. */
#include <ctype.h>

#include "collector/redact/secret.h"

enum {
    COMM_SIZE = 15,
    JWT_HEADER_MIN = 16, /* {"alg":"none"} takes 19. */
    JWT_REST_MIN = 8,    /* More than a file name's extension. */
    PEM_LABEL_MAX = 40,
    PREFIX_MAX = 24, /* More than any shape's. */
    SAMPLE = 48,
};

/* A prefix, then at least `least` letters, digits and characters of `also`. */
static const struct shape {
    const char *prefix;
    size_t least;
    const char *also;
    bool common; /* Ordinary names start so too: the rest must look random. */
} shapes[] = {
    {"ghp_", 30, "", false}, /* GitHub */
    {"gho_", 30, "", false},
    {"ghu_", 30, "", false},
    {"ghs_", 30, "", false},
    {"ghr_", 30, "", false},
    {"github_pat_", 30, "_", false},
    {"glpat-", 20, "_-.", false}, /* GitLab */
    {"glrt-", 20, "_-.", false},
    {"AKIA", 16, "", false}, /* AWS */
    {"ASIA", 16, "", false},
    {"AIza", 35, "_-", false}, /* Google */
    {"ya29.", 20, "_-.", false},
    {"GOCSPX-", 20, "_-", false},
    {"sk-ant-", 20, "_-", false}, /* Anthropic and OpenAI */
    {"sk-proj-", 20, "_-", false},
    {"sk-", 32, "_-", true},
    {"sk_live_", 16, "", false}, /* Stripe */
    {"sk_test_", 16, "", false},
    {"rk_live_", 16, "", false},
    {"whsec_", 24, "", false},
    {"xoxa-", 16, "-", false}, /* Slack */
    {"xoxb-", 16, "-", false},
    {"xoxp-", 16, "-", false},
    {"xoxr-", 16, "-", false},
    {"xapp-", 32, "-", true},
    {"hooks.slack.com/services/", 20, "/", false},
    {"npm_", 36, "", true},
    {"pypi-AgE", 32, "_-", false},
    {"hf_", 30, "", true},    /* Hugging Face */
    {"hvs.", 24, "_-", true}, /* Vault */
    {"SG.", 60, "_-.", true}, /* SendGrid */
    {"dckr_pat_", 20, "_-", false},
    {"dop_v1_", 40, "", false}, /* DigitalOcean */
    {"AGE-SECRET-KEY-1", 40, "", false},
};

/* A bit for each pair of bytes that some shape starts with, so that most words cost one test. */
static uint64_t openings[(UINT16_MAX + 1) / 64];

static unsigned pair_at(const void *text)
{
    uint16_t pair;

    memcpy(&pair, text, sizeof pair);
    return pair;
}

static void add_opening(const char *prefix)
{
    openings[pair_at(prefix) / 64] |= 1ULL << pair_at(prefix) % 64;
}

/* The first place from `at` where a shape may start, or else the end. None is shorter than a
 * task's name. */
static size_t next_opening(struct cu_bytes text, size_t at)
{
    for (; at + COMM_SIZE <= text.size; at++)
        if (openings[pair_at(text.data + at) / 64] >> pair_at(text.data + at) % 64 & 1)
            return at;
    return text.size;
}

__attribute__((constructor)) static void set_openings(void)
{
    for (size_t i = 0; i < CU_COUNT(shapes); i++)
        add_opening(shapes[i].prefix);
    add_opening("ey");
    add_opening("ew");
    add_opening("BE");
}

static size_t run_end(const struct cu_search *search, size_t at, size_t most, const char *also)
{
    for (int c; most && (cu_is_alnum(c = cu_search_at(search, at)) || cu_is_among(c, also)); most--)
        at++;
    return at;
}

/* Each of the next three gives the end of the secret that starts at `at`, or else zero. */

static size_t key_end(const struct cu_search *search, size_t at)
{
    for (const struct shape *it = shapes; it < shapes + CU_COUNT(shapes); it++) {
        size_t body, end;

        if (it->prefix[0] != cu_search_at(search, at) ||
            !cu_starts_with(cu_search_from(search, at), cu_str(it->prefix)))
            continue;
        body = at + strlen(it->prefix);
        end = run_end(search, body, CU_MAX(it->least, SAMPLE), it->also);
        /* The kernel cuts a task's name short, and what is left is still part of a key. */
        if (!at && end == COMM_SIZE && search->text.size == COMM_SIZE && !it->common)
            return end;
        if (end - body >= it->least &&
            (!it->common || cu_looks_random(cu_span(search->text.data + body, end - body))))
            return run_end(search, end, SIZE_MAX, it->also);
    }
    return 0;
}

/* `*plain` is how far an earlier attempt found no JWT, which keeps the search linear. */
static size_t jwt_end(const struct cu_search *search, size_t at, size_t *plain)
{
    struct cu_bytes rest = cu_search_from(search, at);
    size_t dot;

    /* A brace, and then a quote, a space or a new line. */
    if (at < *plain ||
        !(cu_starts_with(rest, cu_str("eyJ")) || cu_starts_with(rest, cu_str("eyA")) ||
          cu_starts_with(rest, cu_str("ewo"))))
        return 0;
    *plain = dot = run_end(search, at, SIZE_MAX, "_-");
    if (dot - at < JWT_HEADER_MIN || cu_search_at(search, dot) != '.' ||
        run_end(search, dot, JWT_REST_MIN, "_-.") - dot < JWT_REST_MIN)
        return 0;
    return run_end(search, dot, SIZE_MAX, "_-.");
}

/* Moves `*at` past the heading, which stays. The body may have its line ends escaped. */
static size_t private_key_end(const struct cu_search *search, size_t *at)
{
    struct cu_bytes rest = cu_search_from(search, *at);
    const uint8_t *label;
    size_t end;

    if (!cu_starts_with(rest, cu_str("BEGIN ")) || !*at || cu_search_at(search, *at - 1) != '-')
        return 0;
    label = memmem(rest.data, CU_MIN(rest.size, PEM_LABEL_MAX), "PRIVATE KEY", 11);
    if (!label)
        return 0;
    end = run_end(search, (size_t)(label - search->text.data), sizeof "PRIVATE KEY BLOCK", " ");
    while (cu_search_at(search, end) == '-')
        end++;
    *at = end;
    while (!cu_starts_with(cu_search_from(search, end), cu_str("--")) &&
           run_end(search, end, 1, "+/=\\\r\n\t :,.-") > end)
        end++;
    return end;
}

/* An escape such as \n or %20 ends in a letter or digit, and yet ends a word. */
static bool starts_word(const struct cu_search *search, size_t at)
{
    const uint8_t *here = search->text.data + at;

    return !at || !cu_is_alnum(here[-1]) || (at >= 2 && here[-2] == '\\') ||
           (at >= 3 && here[-3] == '%' && isxdigit(here[-2]));
}

static void mark(struct cu_search *search, size_t at, size_t end)
{
    const uint8_t *text = search->text.data;
    const uint8_t *slash = search->form == CU_FORM_PATH ? memchr(text + at, '/', end - at) : NULL;

    cu_search_mark(search, at, slash ? (size_t)(slash - text) : end);
}

/* One secret's run of characters can take in the start of another, which must still be found. So
 * the search goes on through a private key, and from a little before the end of any other. */
void cu_find_shaped_secrets(struct cu_search *search)
{
    size_t plain = 0, past_private_key = 0;

    for (size_t at = 0; (at = next_opening(search->text, at)) < search->text.size; at++) {
        size_t end, body = at;

        if (!starts_word(search, at))
            continue;
        if ((end = key_end(search, at)) || (end = jwt_end(search, at, &plain))) {
            mark(search, at, end);
            at = CU_MAX(at + PREFIX_MAX, end) - PREFIX_MAX;
        } else if (at >= past_private_key && (end = private_key_end(search, &body))) {
            mark(search, body, end);
            past_private_key = end;
        }
    }
}
