/* Secrets that are known by what stands before them. Each rule gives the offset at which the search
 * goes on, and reads no byte beyond it more than a bounded number of times. */
#include <ctype.h>

#include "base/text.h"
#include "collector/redact/secret.h"

#define BLANKS " \t"
#define SPACES " \t\r\n"
#define WORD_ENDS " \t\r\n;&|<>)`"

enum {
    ESCAPES_MAX = 7, /* Backslashes before a quote that is three strings deep. */
    GAP_MAX = 32,
    SAMPLE = 128,
    SCHEME_MAX = 20,
    USERINFO_MAX = 512,
};

struct span {
    size_t from, to;
};

struct scan {
    struct cu_search *search;
    size_t head_end;     /* In an argument, the end of the names and equals signs that lead it. */
    size_t no_at_before; /* How far a search for a URL's @ has failed. */
};

static int at(const struct scan *scan, size_t offset)
{
    return cu_search_at(scan->search, offset);
}

static struct cu_bytes bytes_of(const struct scan *scan, struct span span)
{
    return cu_span(scan->search->text.data + span.from, span.to - span.from);
}

static bool has(const struct scan *scan, size_t offset, const char *text)
{
    return cu_starts_with(cu_search_from(scan->search, offset), cu_str(text));
}

static bool follows(const struct scan *scan, size_t offset, const char *text)
{
    return offset >= strlen(text) && has(scan, offset - strlen(text), text);
}

static bool in_name(int c)
{
    return cu_is_alnum(c) || c == '_' || c == '-' || c == '.';
}

static size_t skip(const struct scan *scan, size_t offset, const char *set)
{
    for (size_t most = GAP_MAX; most && cu_is_among(at(scan, offset), set); most--)
        offset++;
    return offset;
}

static size_t until(const struct scan *scan, size_t offset, const char *set)
{
    while (offset < scan->search->text.size && !cu_is_among(at(scan, offset), set))
        offset++;
    return offset;
}

/* The size of the quote here, however a shell or JSON has escaped it. Zero if there is none. */
static size_t quote_size(const struct scan *scan, size_t offset)
{
    size_t escapes = 0;

    if (at(scan, offset) == '\'')
        return has(scan, offset, "'\"'\"'") ? 5 : has(scan, offset, "'\\''") ? 4 : 1;
    while (escapes < ESCAPES_MAX && at(scan, offset + escapes) == '\\')
        escapes++;
    return at(scan, offset + escapes) == '"' || at(scan, offset + escapes) == '\'' ? escapes + 1
                                                                                   : 0;
}

/* Where the string that `quote` opened closes. One that was cut short runs to the end. */
static size_t closing(const struct scan *scan, size_t offset, struct cu_bytes quote)
{
    while (offset < scan->search->text.size) {
        size_t size = quote_size(scan, offset);

        if (cu_equal(bytes_of(scan, (struct span){offset, offset + size}), quote))
            return offset;
        if (quote.size == 1 && quote.data[0] == '"' && at(scan, offset) == '\\')
            offset += 2;
        else
            offset += quote.size == 1 && at(scan, offset) != '\'' ? 1 : CU_MAX(size, 1);
    }
    return scan->search->text.size;
}

static size_t bare_end(const struct scan *scan, size_t offset, const char *also)
{
    for (; offset < scan->search->text.size; offset++) {
        size_t quote = quote_size(scan, offset);
        int c = at(scan, offset);

        if (cu_is_among(c, WORD_ENDS) || cu_is_among(c, also) ||
            (quote && !cu_is_alnum(at(scan, offset + quote))))
            break;
        if (c == '\\' && offset + 1 < scan->search->text.size)
            offset++;
    }
    return offset;
}

/* $(command), ${name} and $NAME only say where a secret is kept. */
static bool is_reference(const struct scan *scan, size_t offset)
{
    size_t end = offset + 1;

    if (at(scan, offset) != '$')
        return false;
    while (isupper(at(scan, end)) || at(scan, end) == '_' ||
           (end > offset + 1 && isdigit(at(scan, end))))
        end++;
    return end == offset + 1 ? cu_is_among(at(scan, end), "({") : !cu_is_alnum(at(scan, end));
}

/* The value that starts here, without its quotes. Empty if there is none to hide. */
static struct span value_at(const struct scan *scan, size_t offset, const char *ends)
{
    size_t size = quote_size(scan, offset), from = offset + size;
    struct cu_bytes quote = bytes_of(scan, (struct span){offset, from});

    if (scan->search->form == CU_FORM_PATH)
        return (struct span){offset, until(scan, offset, "/&")};
    if (is_reference(scan, from) && !(size && quote.data[size - 1] == '\''))
        return (struct span){from, from};
    if (!size)
        return (struct span){from, bare_end(scan, from, ends)};
    /* This quote closes a string, as in grep "password=" file. */
    if (cu_is_among(at(scan, from), " \n"))
        return (struct span){from, from};
    return (struct span){from, closing(scan, from, quote)};
}

static bool is_harmless(struct cu_bytes value)
{
    static const char *const words[] = {"0",   "1",  "2",    "true", "false", "yes",      "no",
                                        "off", "on", "none", "null", "-",     CU_REDACTED};

    for (size_t i = 0; i < CU_COUNT(words); i++)
        if (cu_text_is(value, words[i]))
            return true;
    return false;
}

static size_t hide(struct scan *scan, struct span value, enum cu_secrecy secrecy)
{
    struct cu_bytes text = bytes_of(scan, value);

    if (secrecy == CU_SECRET_AFTER_COLON) {
        const uint8_t *colon = memchr(text.data, ':', text.size);

        /* An API key often stands as the user. */
        if (!cu_looks_random(cu_span(text.data, colon ? (size_t)(colon - text.data) : text.size)))
            value.from = colon ? value.from + (size_t)(colon - text.data) + 1 : value.to;
    }
    if (!is_harmless(bytes_of(scan, value)))
        cu_search_mark(scan->search, value.from, value.to);
    return value.to;
}

/* Judges by a sample, so that a value that stays can be searched in its turn. */
static size_t hide_if_random(struct scan *scan, size_t offset)
{
    size_t from = offset + quote_size(scan, offset), to = from;
    const char *also = scan->search->form == CU_FORM_PATH ? "+=%~" : "+/=%~";

    while (to - from < SAMPLE && (in_name(at(scan, to)) || cu_is_among(at(scan, to), also)))
        to++;
    if (!cu_looks_random(bytes_of(scan, (struct span){from, to})))
        return offset;
    while (in_name(at(scan, to)) || cu_is_among(at(scan, to), also))
        to++;
    return hide(scan, (struct span){from, to}, CU_SECRET);
}

/* A header's scheme, such as Bearer, stays. */
static size_t hide_credentials(struct scan *scan, size_t offset)
{
    size_t scheme = offset + quote_size(scan, offset), end = scheme;

    while (end - scheme < SCHEME_MAX && (cu_is_alnum(at(scan, end)) || at(scan, end) == '-'))
        end++;
    if (end > scheme && at(scan, end) == ' ' &&
        !cu_looks_random(bytes_of(scan, (struct span){scheme, end})))
        offset = skip(scan, end, BLANKS);
    return hide(scan, value_at(scan, offset, ""), CU_SECRET);
}

/* With a scheme, it is left for url_password(). */
static size_t hide_userinfo(struct scan *scan, size_t offset)
{
    size_t from = offset + quote_size(scan, offset), found = 0;

    for (size_t end = from;
         end - from < USERINFO_MAX && at(scan, end) && !cu_is_among(at(scan, end), " \t\r\n\"'");
         end++) {
        if (has(scan, end, "://") || (at(scan, end) == '/' && scan->search->form == CU_FORM_PATH))
            return offset;
        found = at(scan, end) == '@' ? end : found;
    }
    return found ? hide(scan, (struct span){from, found}, CU_SECRET_AFTER_COLON) : offset;
}

static size_t hide_value(struct scan *scan, size_t offset, enum cu_secrecy secrecy,
                         const char *ends)
{
    if (secrecy == CU_SECRET_IF_RANDOM)
        return hide_if_random(scan, offset);
    if (secrecy == CU_SECRET_IN_URL)
        return hide_userinfo(scan, offset);
    if (secrecy == CU_SECRET_AFTER_SCHEME)
        return hide_credentials(scan, offset);
    return hide(scan, value_at(scan, offset, ends), secrecy);
}

/* For a value that no shell will split: all the rest of an argument. */
static size_t hide_rest(struct scan *scan, size_t offset, enum cu_secrecy secrecy)
{
    if (secrecy == CU_SECRET_IF_RANDOM || secrecy == CU_SECRET_IN_URL)
        return hide_value(scan, offset, secrecy, "");
    return hide(scan, (struct span){offset, scan->search->text.size}, secrecy);
}

/* The value of NAME=VALUE, which may be quoted as a whole, unless the quotes hold a script. */
static size_t assignment(struct scan *scan, struct span name, size_t value, enum cu_secrecy secrecy)
{
    size_t before = name.from - 1;

    if (value <= scan->head_end)
        return hide_rest(scan, value, secrecy);
    if (secrecy == CU_SECRET && scan->search->form != CU_FORM_PATH && name.from &&
        cu_is_among(at(scan, before), "\"'") && !follows(scan, before, "\\") &&
        !follows(scan, before, "c ") && !follows(scan, before, "eval ") &&
        !is_reference(scan, value) && !quote_size(scan, value)) {
        struct cu_bytes quote = bytes_of(scan, (struct span){before, name.from});

        return hide(scan, (struct span){value, closing(scan, value, quote)}, secrecy);
    }
    return hide_value(scan, value, secrecy, "");
}

/* In `name = value`, a call or a subscript is a program's text and no secret. */
static size_t setting(struct scan *scan, size_t value, enum cu_secrecy secrecy)
{
    size_t end = value;

    while (end - value < SAMPLE && in_name(at(scan, end)))
        end++;
    if (cu_is_among(at(scan, end), "([{"))
        return value;
    return hide_value(scan, value, secrecy, "");
}

static size_t hide_strings(struct scan *scan, size_t bracket)
{
    size_t offset = skip(scan, bracket + 1, SPACES);

    for (size_t size; scan->search->form != CU_FORM_PATH && (size = quote_size(scan, offset));) {
        struct cu_bytes quote = bytes_of(scan, (struct span){offset, offset + size});

        offset = hide(scan, (struct span){offset + size, closing(scan, offset + size, quote)},
                      CU_SECRET);
        offset = skip(scan, offset + quote_size(scan, offset), "," SPACES);
    }
    return offset;
}

/* The value of a header, or of a member in JSON or YAML. */
static size_t member(struct scan *scan, struct span name, size_t colon, enum cu_secrecy secrecy)
{
    size_t value = skip(scan, colon + 1, BLANKS);
    bool quoted = colon > name.to;

    /* Not an image's tag, a target or a C++ name. */
    if (value == colon + 1 && !quoted && secrecy != CU_SECRET_AFTER_SCHEME &&
        !memchr(bytes_of(scan, name).data, '-', name.to - name.from))
        return name.to;
    if (at(scan, value) == '[' && secrecy == CU_SECRET)
        return hide_strings(scan, value);
    if (cu_is_among(at(scan, value), ":{["))
        return name.to;
    if (secrecy == CU_SECRET_LINE && !quote_size(scan, value) && !is_reference(scan, value) &&
        scan->search->form != CU_FORM_PATH)
        return hide(scan, (struct span){value, until(scan, value, "\"'\\\r\n")}, secrecy);
    return hide_value(scan, value, secrecy, quoted ? ",}" : "");
}

/* For a name with = or : after it. Gives `name.to` if it has no secret. */
static size_t named_value(struct scan *scan, struct span name)
{
    size_t closed = name.to + quote_size(scan, name.to);
    /* The name may be a subscript. */
    size_t sign = skip(scan, closed + (closed > name.to && at(scan, closed) == ']'), BLANKS);
    enum cu_secrecy secrecy;

    if (at(scan, sign) != '=' && at(scan, sign) != ':')
        return name.to;
    secrecy = cu_name_secrecy(bytes_of(scan, name));
    if (!secrecy)
        return name.to;
    if (at(scan, sign) == ':')
        return member(scan, name, sign, secrecy);
    if (sign == name.to)
        return assignment(scan, name, sign + 1, secrecy);
    return at(scan, sign + 1) == '=' ? name.to
                                     : setting(scan, skip(scan, sign + 1, BLANKS), secrecy);
}

/* For <password>VALUE</password>, and for a name that is a value itself, with `value` next to it.
 */
static size_t listed_value(struct scan *scan, struct span name)
{
    size_t next = skip(scan, name.to + quote_size(scan, name.to), "," SPACES), end;
    bool element = follows(scan, name.from, "<") && at(scan, name.to) == '>';

    next += quote_size(scan, next);
    if ((!element && !has(scan, next, "value")) ||
        cu_name_secrecy(bytes_of(scan, name)) != CU_SECRET)
        return name.to;
    if (element) {
        end = until(scan, name.to, "<");
        return has(scan, end, "</") ? hide(scan, (struct span){name.to + 1, end}, CU_SECRET)
                                    : name.to;
    }
    next += strlen("value");
    end = next + quote_size(scan, next);
    return at(scan, end) == ':' ? hide_value(scan, skip(scan, end + 1, BLANKS), CU_SECRET, ",}")
                                : name.to;
}

static bool is_flag(const struct scan *scan, size_t offset)
{
    return at(scan, offset) == '-' &&
           (at(scan, offset + 1) == '-' || !in_name(at(scan, offset + 2)));
}

/* For a word of a command, whose value is attached, or next, or in the next argument. */
static size_t flag_value(struct scan *scan, struct span word)
{
    struct cu_search *search = scan->search;
    size_t attached, closed, value;
    struct cu_bytes text = bytes_of(scan, word);
    enum cu_secrecy secrecy;

    if (text.data[0] != '-' && cu_is_among(at(scan, word.to), "/:=@"))
        return word.to;
    /* A short flag's attached value may start with any character, as in -p'x' or -p#x. */
    if (text.size == 2 && text.data[0] == '-' && at(scan, word.to) &&
        !cu_is_among(at(scan, word.to), WORD_ENDS) && !quote_size(scan, word.from - 1))
        text.size++;
    secrecy = cu_command_word(&search->command, text, &attached);
    if (!secrecy)
        return word.to;
    if (attached || (at(scan, word.to) == '=' && secrecy == CU_SECRET_AFTER_COLON)) {
        value = attached ? word.from + attached : word.to + 1;
        return value <= scan->head_end ? hide_rest(scan, value, secrecy)
                                       : hide_value(scan, value, secrecy, "");
    }
    if (word.to == search->text.size) {
        if (!word.from || at(scan, word.from) != '-')
            search->command.next = secrecy;
        return word.to;
    }
    /* The word may be quoted, or be an item of a list. */
    closed = word.to + quote_size(scan, word.to);
    value = skip(scan, closed + (closed > word.to && at(scan, closed) == ','), BLANKS);
    if (value > closed && has(scan, value, "\\\n"))
        value = skip(scan, value + 2, BLANKS);
    if (value == closed || is_flag(scan, value) || at(scan, value) == '=')
        return word.to;
    return hide_value(scan, value, secrecy, "");
}

/* After Bearer or Basic with no header's name before it, where prose may use the same word. */
static size_t scheme_value(struct scan *scan, struct span word)
{
    struct span value = {word.to + 1, word.to + 1};
    bool wordlike = true;

    while (value.to - value.from < SAMPLE &&
           (in_name(at(scan, value.to)) || cu_is_among(at(scan, value.to), "+/=~"))) {
        int c = at(scan, value.to++);

        wordlike &= islower(c) || cu_is_among(c, "-./") || value.to == value.from + 1;
    }
    if (wordlike || value.to - value.from < 8)
        return word.to;
    /* Base64 comes in fours. */
    if (word.to - word.from == strlen("basic") && (value.to - value.from) % 4)
        return word.to;
    return hide(scan, value_at(scan, value.from, ","), CU_SECRET);
}

static bool is_port(const struct scan *scan, size_t offset)
{
    size_t end = skip(scan, offset, "0123456789");

    return end > offset && end - offset <= 5 && !in_name(at(scan, end));
}

/* The offset of the @ that ends a URL's user and password, or zero. People leave / ? # and @
 * unescaped in passwords. */
static size_t userinfo_end(struct scan *scan, size_t from, size_t colon)
{
    size_t found = 0, end = from;
    bool open = colon && !is_port(scan, colon + 1) && scan->search->form != CU_FORM_PATH;

    if (from < scan->no_at_before)
        open = false;
    for (int c; (c = at(scan, end)) && !cu_is_among(c, " \t\r\n\"'<>"); end++) {
        if (c == '@')
            found = end;
        else if (cu_is_among(c, "/?#") && (found || !open))
            break;
    }
    if (!found && open)
        scan->no_at_before = end;
    return found && !has(scan, found, "@sha256:") ? found : 0;
}

static size_t url_password(struct scan *scan, size_t from)
{
    size_t colon = until(scan, from, ":/@ \t\r\n\"'"), end;

    if (at(scan, from) == '[' && !has(scan, from, CU_REDACTED))
        return from;
    end = userinfo_end(scan, from, at(scan, colon) == ':' ? colon : 0);
    if (!end)
        return from;
    if (at(scan, colon) == ':' && is_reference(scan, colon + 1))
        return colon;
    return hide(scan, (struct span){from, end}, CU_SECRET_AFTER_COLON);
}

static size_t after_word(struct scan *scan, struct span word)
{
    struct cu_bytes text = bytes_of(scan, word);
    size_t next;

    /* A path has its doubled slashes made single. */
    if (at(scan, word.to) == ':' && at(scan, word.to + 1) == '/' &&
        (at(scan, word.to + 2) == '/' || scan->search->form == CU_FORM_PATH))
        return url_password(scan, skip(scan, word.to + 1, "/"));
    if (scan->search->form != CU_FORM_PATH && (next = flag_value(scan, word)) > word.to)
        return next;
    if ((next = named_value(scan, word)) > word.to)
        return next;
    if (scan->search->form != CU_FORM_PATH && (next = listed_value(scan, word)) > word.to)
        return next;
    if (at(scan, word.to) == ' ' && (cu_text_is(text, "bearer") || cu_text_is(text, "basic")))
        return scheme_value(scan, word);
    return word.to;
}

void cu_find_named_secrets(struct cu_search *search)
{
    enum cu_secrecy owed = CU_TAKE(search->command.next, CU_PUBLIC);
    struct scan scan = {.search = search};
    struct cu_bytes text = search->text;
    size_t offset = 0;

    if (search->form == CU_FORM_PATH && !memchr(text.data, '=', text.size) &&
        !memchr(text.data, ':', text.size))
        return;
    if (owed && !is_flag(&scan, 0))
        offset = hide_rest(&scan, 0, owed);
    while (search->form == CU_FORM_ARGUMENT &&
           (in_name(at(&scan, scan.head_end)) || at(&scan, scan.head_end) == '='))
        scan.head_end++;
    while (offset < text.size) {
        struct span word = {offset, offset};
        int c = text.data[offset];

        while (word.to < text.size && in_name(text.data[word.to]))
            word.to++;
        if (word.to > word.from) {
            offset = after_word(&scan, word);
            continue;
        }
        if (search->form == CU_FORM_PROSE && (c == ';' || c == '|' || has(&scan, offset, "&&") ||
                                              (c == '\n' && !follows(&scan, offset, "\\"))))
            search->command = (struct cu_command_state){0};
        offset += c == '\\' && cu_is_among(at(&scan, offset + 1), "nt") ? 2 : 1;
    }
}
