/* Which names and flags introduce a secret. */
#include <ctype.h>

#include "base/text.h"
#include "collector/redact/secret.h"

#define WORD(text)                                                                                 \
    {                                                                                              \
        (const uint8_t *)(text), sizeof(text) - 1                                                  \
    }

enum {
    NAME_TAIL = 64,
    RANDOM_MIN = 16,
};

/* The first ending that fits decides. */
static const struct {
    struct cu_bytes text;
    enum cu_secrecy secrecy;
    bool whole_word;
} endings[] = {
    {WORD("password"), CU_SECRET, false},
    {WORD("passwd"), CU_SECRET, false},
    {WORD("passphrase"), CU_SECRET, false},
    {WORD("secret"), CU_SECRET, false},
    {WORD("token"), CU_SECRET, false},
    {WORD("apikey"), CU_SECRET, false},
    {WORD("accesskey"), CU_SECRET, false},
    {WORD("accountkey"), CU_SECRET, false},
    {WORD("secretkey"), CU_SECRET, false},
    {WORD("privatekey"), CU_SECRET, false},
    {WORD("storepass"), CU_SECRET, false},
    {WORD("keypass"), CU_SECRET, false},
    {WORD("sshpass"), CU_SECRET, false},
    {WORD("mysqlpwd"), CU_SECRET, false},
    {WORD("bearer"), CU_SECRET, true},
    {WORD("pass"), CU_SECRET, true},
    {WORD("passin"), CU_SECRET, true},
    {WORD("passout"), CU_SECRET, true},
    {WORD("authorization"), CU_SECRET_AFTER_SCHEME, false},
    {WORD("cookie"), CU_SECRET_LINE, true},
    {WORD("proxy"), CU_SECRET_IN_URL, true},
    {WORD("creds"), CU_SECRET_AFTER_COLON, true},
    {WORD("credential"), CU_SECRET_IF_RANDOM, false},
    {WORD("credentials"), CU_SECRET_IF_RANDOM, false},
    {WORD("assertion"), CU_SECRET_IF_RANDOM, true},
    {WORD("signature"), CU_SECRET_IF_RANDOM, true},
    {WORD("auth"), CU_SECRET_IF_RANDOM, true},
    {WORD("code"), CU_SECRET_IF_RANDOM, true},
    {WORD("key"), CU_SECRET_IF_RANDOM, true},
    {WORD("pat"), CU_SECRET_IF_RANDOM, true},
    {WORD("pwd"), CU_SECRET_IF_RANDOM, true},
    {WORD("sig"), CU_SECRET_IF_RANDOM, true},
};

/* Programs with a short flag that means a password to them alone. One may have several rows. */
static const struct cu_secret_program {
    struct cu_bytes name;
    const char *flags[5];
    enum cu_secrecy secrecy;
    bool only_attached; /* The bare flag asks at the terminal. */
    bool once;          /* What follows is another command. */
} programs[] = {
    {WORD("curl"), {"-u", "-U", "--user", "--proxy-user"}, CU_SECRET_AFTER_COLON, false, false},
    {WORD("curl"), {"-b"}, CU_SECRET, false, false},
    {WORD("curl"), {"-x"}, CU_SECRET_IN_URL, false, false},
    {WORD("mysql"), {"-p"}, CU_SECRET, true, false},
    {WORD("mysqladmin"), {"-p"}, CU_SECRET, true, false},
    {WORD("mysqldump"), {"-p"}, CU_SECRET, true, false},
    {WORD("mariadb"), {"-p"}, CU_SECRET, true, false},
    {WORD("7z"), {"-p"}, CU_SECRET, true, false},
    {WORD("mongosh"), {"-p"}, CU_SECRET, false, false},
    {WORD("redis-cli"), {"-a"}, CU_SECRET, false, false},
    {WORD("sshpass"), {"-p"}, CU_SECRET, false, true},
    {WORD("twine"), {"-p"}, CU_SECRET, false, false},
    {WORD("unzip"), {"-P"}, CU_SECRET, false, false},
    {WORD("zip"), {"-P"}, CU_SECRET, false, false},
    {WORD("login"), {"-p"}, CU_SECRET, false, true}, /* Of docker, podman, helm, az and oc. */
};

/* A name's last letters in lower case, so that API_KEY, api-key and apiKey2 are one. */
struct letters {
    char text[NAME_TAIL];
    bool starts_word[NAME_TAIL];
    size_t size;
};

static void take_letters(struct cu_bytes name, struct letters *out)
{
    out->size = 0;
    for (size_t i = name.size - CU_MIN(name.size, NAME_TAIL); i < name.size; i++) {
        int c = name.data[i], before = i ? name.data[i - 1] : 0;

        if (!isalpha(c))
            continue;
        out->starts_word[out->size] = !isalpha(before) || (isupper(c) && islower(before));
        out->text[out->size++] = (char)(c | 0x20);
    }
}

enum cu_secrecy cu_name_secrecy(struct cu_bytes name)
{
    struct letters letters;

    if (name.size < 3)
        return CU_PUBLIC;
    /* ODBC's and npm's. The shell's PWD is a directory. */
    if (cu_equal(name, cu_str("Pwd")) || cu_equal(name, cu_str("_auth")))
        return CU_SECRET;
    take_letters(name, &letters);
    for (size_t i = 0; i < CU_COUNT(endings); i++) {
        struct cu_bytes ending = endings[i].text;
        size_t at = letters.size - ending.size;

        if (letters.size >= ending.size && letters.text[at] == (char)ending.data[0] &&
            !memcmp(letters.text + at, ending.data, ending.size) &&
            (!endings[i].whole_word || letters.starts_word[at]))
            return endings[i].secrecy;
    }
    /* As in SECRET_KEY_BASE or TOKEN_FOR_CI, but also --token-file. */
    for (size_t at = 0; at < letters.size; at++) {
        struct cu_bytes rest = cu_span(letters.text + at, letters.size - at);

        if (letters.starts_word[at] &&
            (cu_starts_with(rest, cu_str("password")) || cu_starts_with(rest, cu_str("secret")) ||
             cu_starts_with(rest, cu_str("token")) || cu_starts_with(rest, cu_str("apikey"))))
            return CU_SECRET_IF_RANDOM;
    }
    return CU_PUBLIC;
}

/* A switch such as --no-password takes no value, and nor does a compiler's -lsecret. */
static bool takes_value(struct cu_bytes flag)
{
    static const char *const switches[] = {"--no-",    "--ask-",     "--with-",  "--without-",
                                           "--skip-",  "--enable-",  "--use-",   "--show-",
                                           "--print-", "--disable-", "--prompt-"};

    if (flag.data[1] != '-')
        return !cu_is_among(flag.data[1], "DILOUWflmo");
    for (size_t i = 0; i < CU_COUNT(switches); i++)
        if (cu_starts_with(flag, cu_str(switches[i])))
            return false;
    return true;
}

static enum cu_secrecy program_flag(struct cu_command_state *command,
                                    const struct cu_secret_program *program, struct cu_bytes word,
                                    size_t *attached)
{
    for (const char *const *flag = program->flags; *flag; flag++) {
        bool bare = cu_equal(word, cu_str(*flag));

        if (bare ? program->only_attached : (*flag)[2] || !cu_starts_with(word, cu_str(*flag)))
            continue;
        *attached = bare ? 0 : 2;
        if (program->once)
            command->program = NULL;
        return program->secrecy;
    }
    /* The last of several letters, as in curl -sSu. */
    if (program->secrecy == CU_SECRET_AFTER_COLON && word.data[1] != '-' &&
        word.data[word.size - 1] == 'u')
        return program->secrecy;
    return CU_PUBLIC;
}

enum cu_secrecy cu_command_word(struct cu_command_state *command, struct cu_bytes word,
                                size_t *attached)
{
    bool after_set = CU_TAKE(command->after_set, cu_equal(word, cu_str("set")));
    enum cu_secrecy secrecy;

    *attached = 0;
    if (word.size < 2)
        return CU_PUBLIC;
    if (word.data[0] != '-') {
        for (size_t i = CU_COUNT(programs); i--;)
            if (cu_equal(word, programs[i].name))
                command->program = &programs[i];
        /* As in `aws configure set aws_secret_access_key VALUE`. */
        return after_set ? cu_name_secrecy(word) : CU_PUBLIC;
    }
    for (const struct cu_secret_program *first = command->program, *row = first;
         row && row < programs + CU_COUNT(programs) && cu_equal(row->name, first->name); row++)
        if ((secrecy = program_flag(command, row, word, attached)))
            return secrecy;
    return takes_value(word) ? cu_name_secrecy(word) : CU_PUBLIC;
}

bool cu_looks_random(struct cu_bytes value)
{
    size_t changes = 0;
    bool digit = false;

    if (value.size < RANDOM_MIN || value.data[0] == '/')
        return false;
    for (size_t i = 0; i < value.size; i++) {
        int c = value.data[i], before = i ? value.data[i - 1] : 0;

        if (!cu_is_alnum(c) && !cu_is_among(c, "+/=_-%.~"))
            return false;
        digit |= isdigit(c) != 0;
        changes += cu_is_alnum(before) && cu_is_alnum(c) &&
                   (!isdigit(c) != !isdigit(before) || (isupper(c) && islower(before)));
    }
    return changes >= (digit ? 3 : 6);
}
