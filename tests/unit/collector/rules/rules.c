/* Rules, on records that are made here: nothing connects to anything. */
#include "collector/rules/rules.h"

#include "collector/config/clause.h"
#include "collector/rules/action.h"
#include "tests/unit/unit.h"

static struct cu_config config = {.file = "custody.conf"};
static struct cu_rules *rules;
static struct cu_live_chain chain;

static void configure(const char *heading, const char *key, const char *value)
{
    static int line;

    assert_ok(cu_clause_add(&config, ++line, heading, key, value));
}

/* The names of the rules that it breaks, with spaces between. */
static const char *judged(struct cu_record record)
{
    static struct cu_judge judge = {.socket = "/run/custody/1-2/socket"};
    static struct cu_buf names;
    const struct cu_rule *broken[CU_RULES_MAX];
    struct cu_action action;
    size_t count;

    if (!rules)
        assert_ok(cu_rules_load(&config, &rules));
    cu_action_of(&judge, &record, &chain, &action);
    count = cu_rules_broken(rules, &action, broken);
    names.size = 0;
    for (size_t i = 0; i < count; i++)
        cu_buf_printf(&names, "%s%s", i ? " " : "", broken[i]->name);
    return cu_buf_str(&names);
}

static struct cu_record net(enum cu_type type, const char *protocol, const char *address,
                            unsigned port)
{
    struct cu_record record;

    cu_record_init(&record, type, 1000);
    cu_set_text(&record, CU_F_PROTOCOL, protocol);
    cu_set_text(&record, CU_F_ADDRESS, address);
    if (port)
        cu_set_number(&record, CU_F_PORT, port);
    return record;
}

static struct cu_record opening(const char *path, const char *access)
{
    struct cu_record record;

    cu_record_init(&record, CU_FILE_OPEN, 1000);
    cu_set_text(&record, CU_F_PATH, path);
    cu_set_text(&record, CU_F_ACCESS, access);
    return record;
}

static const struct {
    enum cu_type type;
    const char *protocol, *address;
    unsigned port;
    const char *rules;
} destinations[] = {
    {CU_NET_CONNECT, "tcp", "169.254.169.254", 80, "cloud_metadata"},
    {CU_NET_CONNECT, "tcp", "::ffff:169.254.169.254", 80, "cloud_metadata"},
    {CU_NET_CONNECT, "tcp", "fd00:ec2::254", 80, "cloud_metadata"},
    {CU_NET_CONNECT, "tcp", "169.254.170.2", 80, "cloud_metadata"},
    {CU_NET_SEND, "udp", "168.63.129.16", 32526, "cloud_metadata"},
    {CU_NET_SEND, "udp", "169.254.169.254", 53, ""},
    {CU_NET_CONNECT, "udp", "169.254.169.254", 80, ""},
    {CU_NET_CONNECT, "tcp", "169.254.169.253", 80, ""},
    {CU_NET_ACCEPT, "tcp", "169.254.169.254", 80, ""},
    {CU_NET_CONNECT, "unix", "/run/containerd/containerd.sock", 0, "runtime_socket"},
    {CU_NET_CONNECT, "unix", "/run/systemd/private", 0, "runtime_socket"},
    {CU_NET_CONNECT, "unix", "/run/user/1000/bus", 0, "runtime_socket"},
    {CU_NET_SEND, "unix", "/run/systemd/journal/socket", 0, ""},
};

TEST_EACH(destinations_are_judged, CU_COUNT(destinations))
{
    __auto_type it = destinations[_i];

    ck_assert_str_eq(judged(net(it.type, it.protocol, it.address, it.port)), it.rules);
}

TEST(an_attempt_counts_whatever_came_of_it)
{
    struct cu_record record = net(CU_NET_CONNECT, "tcp", "169.254.169.254", 80);

    cu_set_number(&record, CU_F_ERROR, ETIMEDOUT);
    ck_assert_str_eq(judged(record), "cloud_metadata");
}

TEST(a_path_from_an_argument_is_tidied_first)
{
    struct cu_record record = opening("/tmp/../etc//./shadow", "read");

    cu_set_flag(&record, CU_F_UNRESOLVED);
    cu_set_number(&record, CU_F_ERROR, EACCES);
    ck_assert_str_eq(judged(record), "credential_read");
}

TEST(one_action_breaks_each_rule_once_however_many_hops_forbid_it)
{
    static struct cu_live_chain parent = {.grant = {.limited = {true, true}, .expires = 1000}};

    chain = (struct cu_live_chain){.parent = &parent, .grant = parent.grant};
    ck_assert_str_eq(judged(opening("/etc/hosts", "write")),
                     "outside_grant grant_expired resolver_changed");
    ck_assert_str_eq(judged(opening("/dev/null", "write")), "");
    ck_assert_str_eq(judged(opening("/dev/pts/3", "readwrite")), "");
    ck_assert_str_eq(judged(net(CU_NET_CONNECT, "unix", "/run/custody/1-2/socket", 0)), "");
}

/* Most paths are passed over without a look at the globs. */
static const char *const globs[][2] = {
    {"/srv/keys/*", "/srv/keys/a/b"}, {"*.pem", "/a/b.pem"},
    {"/a/[bc]/d", "/a/c/d"},          {"/a?b/c", "/a/b/c"},
    {"*/x", "/long/way/to/x"},        {"/a\\*", "/a*"},
};

TEST_EACH(every_shape_of_glob_matches, CU_COUNT(globs))
{
    configure("rule mine", "on", "read");
    configure("rule mine", "path", globs[_i][0]);
    ck_assert_str_eq(judged(opening(globs[_i][1], "read")), "mine");
    ck_assert_str_eq(judged(opening(globs[_i][1], "write")), "");
    ck_assert_str_eq(judged(opening("/srv/other", "read")), "");
}

TEST(a_configured_rule_takes_networks_and_exceptions)
{
    configure("rule inward", "on", "Connect");
    configure("rule inward", "address", "10.0.0.0/8");
    configure("rule inward", "except", "10.1.2.3:443");
    configure("rule cloud_metadata", "except", "169.254.170.2");
    ck_assert_str_eq(judged(net(CU_NET_CONNECT, "tcp", "10.1.2.3", 22)), "inward");
    ck_assert_str_eq(judged(net(CU_NET_CONNECT, "tcp", "10.1.2.3", 443)), "");
    ck_assert_str_eq(judged(net(CU_NET_CONNECT, "tcp", "169.254.170.2", 80)), "");
}

static const char *const faults[][4] = {
    {"rule credential_raed", "enabled", "no", "no built-in rule"},
    {"rule credential_read", "on", "write", "built in"},
    {"rule credential_read", "address", "10.0.0.1", "not on connect"},
    {"rule outside_grant", "path", "/a", "takes no path"},
    {"rule mine", "on", "open", "read, write, exec and connect"},
    {"rule mine", "path", "etc", "start with /"},
    {"rule mine", "severity", "grave", "severity must be"},
    {"rule mine", "colour", "red", "colour"},
    {"rule mi/ne", "on", "read", "name"},
};

TEST_EACH(a_fault_names_its_line_and_cause, CU_COUNT(faults))
{
    configure(faults[_i][0], faults[_i][1], faults[_i][2]);
    ck_assert_int_lt(cu_rules_load(&config, &rules), 0);
    assert_mentions(cu_error(), "custody.conf:1: ");
    assert_mentions(cu_error(), faults[_i][3]);
}

TEST(rules_have_a_limit)
{
    CU_AUTO_BUF struct cu_buf heading = {0};
    size_t count = 0;

    while (cu_rulebook[count].triggers)
        count++;
    for (; count <= CU_RULES_MAX; count++, heading.size = 0) {
        if (count == CU_RULES_MAX)
            assert_mentions(judged(opening("/a", "read")), " r255");
        cu_buf_printf(&heading, "rule r%zu", count);
        configure(cu_buf_str(&heading), "on", "read");
    }
    ck_assert_int_lt(cu_rules_load(&config, &rules), 0);
    assert_mentions(cu_error(), "limit of 256 rules");
}
