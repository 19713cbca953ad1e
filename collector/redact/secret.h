/* Finds the secrets in text. Every rule takes time linear in the text, whatever it holds. */
#pragma once

#include "base/bytes.h"

#define CU_REDACTED "[redacted]"

enum cu_text_form {
    CU_FORM_PROSE,    /* A script, a URL or any free text: spaces and quotes end a value. */
    CU_FORM_ARGUMENT, /* One argument or variable: a leading NAME= owns all the rest. */
    CU_FORM_PATH,     /* No secret reaches past a slash, so none can hide where a path leads. */
    CU_FORM_NAME,     /* A scope or a host: a colon in it introduces no value. */
};

/* What a name says of the value that it is given. */
enum cu_secrecy {
    CU_PUBLIC,
    CU_SECRET_IF_RANDOM,
    CU_SECRET,
    CU_SECRET_AFTER_COLON,  /* user:password */
    CU_SECRET_AFTER_SCHEME, /* An Authorization header. */
    CU_SECRET_IN_URL,       /* A proxy, whose user:password@ needs no scheme before it. */
    CU_SECRET_LINE,         /* A Cookie header. */
};

/* What the earlier words of a command mean for the next. All zeros starts a command. */
struct cu_command_state {
    const struct cu_secret_program *program;
    enum cu_secrecy next; /* Of the next argument. */
    bool after_set;
};

struct cu_search {
    struct cu_bytes text;
    enum cu_text_form form;
    struct cu_command_state command;
    bool found;
    struct cu_buf marks; /* If `found`, a byte for each of the text's: 1 where it is secret. */
};

static inline void cu_search_mark(struct cu_search *search, size_t from, size_t to)
{
    if (from >= to)
        return;
    if (!search->found)
        memset(cu_buf_room(&search->marks, search->text.size), 0, search->text.size);
    search->found = true;
    memset(search->marks.data + from, 1, to - from);
}

/* The byte at an offset, or zero past the end. */
static inline int cu_search_at(const struct cu_search *search, size_t at)
{
    return at < search->text.size ? search->text.data[at] : 0;
}

static inline struct cu_bytes cu_search_from(const struct cu_search *search, size_t at)
{
    at = CU_MIN(at, search->text.size);
    return cu_span(search->text.data + at, search->text.size - at);
}

static inline bool cu_is_alnum(int c)
{
    return (unsigned)(c | 0x20) - 'a' < 26 || (unsigned)c - '0' < 10;
}

static inline bool cu_is_among(int c, const char *set)
{
    return c && strchr(set, c);
}

/* Marks secrets by what stands before them: a flag, a name, a header or a URL's user. */
void cu_find_named_secrets(struct cu_search *search);

/* Marks secrets by their own look: JWTs, private keys and the keys of well-known services. */
void cu_find_shaped_secrets(struct cu_search *search);

/* For the name of a variable, a member, a header or a parameter, or a flag with its dashes. */
enum cu_secrecy cu_name_secrecy(struct cu_bytes name);

/* Follows a command word by word. Gives the secrecy of the value that comes after this word, or
 * that starts `*attached` bytes into it, as in -pVALUE. */
enum cu_secrecy cu_command_word(struct cu_command_state *command, struct cu_bytes word,
                                size_t *attached);

/* True for what could be a generated key, and is not a word, a number or a path. */
bool cu_looks_random(struct cu_bytes value);
