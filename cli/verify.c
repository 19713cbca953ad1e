#include <inttypes.h>
#include <sched.h>
#include <stdio.h>

#include "base/json.h"
#include "base/term.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/bundle.h"
#include "cli/witnesses.h"
#include "exporters/audit/audit_report.h"
#include "log/verify.h"

enum {
    GAPS_LISTED = 10,
    SANDBOXES_LISTED = 10,
    THREADS_MAX = 16,
};

struct gaps {
    uint64_t count, lost, of_unknown_size;
    struct cu_buf lines; /* For the first few. */
};

/* What is gathered while the log is verified. */
struct survey {
    const struct cu_verifier *verifier;
    struct gaps gaps;
    struct cu_testimony testimony;
    struct cu_standings standings; /* Only if witnesses are required. */
    bool unwitnessed;
};

static void note_gap(struct gaps *gaps, const struct cu_event *event)
{
    const struct cu_record *record = event->record;

    if (!cu_type_is(cu_type_of(record), "gap"))
        return;
    gaps->lost += cu_get_number(record, CU_F_LOST);
    gaps->of_unknown_size += !cu_has(record, CU_F_LOST);
    if (++gaps->count > GAPS_LISTED)
        return;
    cu_buf_printf(&gaps->lines, "               seq %" PRIu64 ", %s: ", event->seq,
                  cu_type_info(cu_type_of(record))->op);
    if (cu_has(record, CU_F_LOST))
        cu_put_counted(&gaps->lines, cu_get_number(record, CU_F_LOST), "event");
    else
        cu_buf_puts(&gaps->lines, "size unknown");
    if (event->sandbox) {
        cu_buf_puts(&gaps->lines, ", in ");
        cu_text_escape(&gaps->lines, cu_get_bytes(event->sandbox, CU_F_SANDBOX_NAME));
    }
    cu_buf_putc(&gaps->lines, '\n');
}

static void note_event(void *context, const struct cu_event *event)
{
    struct survey *survey = context;

    note_gap(&survey->gaps, event);
    if (survey->testimony.pinned)
        cu_standings_event(&survey->standings, survey->verifier, event);
}

static void show_progress(void *context, const struct cu_verifier *verifier)
{
    (void)context;
    cu_progress("Verifying", verifier->tally.records);
}

static void put_sandboxes_json(struct cu_buf *out, const struct survey *survey)
{
    const struct cu_standing *sandbox;

    cu_json_open(out, "sandbox_list", '[');
    CU_MAP_EACH (sandbox, &survey->standings.sandboxes) {
        cu_json_open(out, NULL, '{');
        cu_json_hex(out, "id", CU_BYTES_OF(sandbox->id));
        cu_json_text(out, "name", cu_buf_view(&sandbox->name));
        cu_witnessed_json(out, &survey->testimony, sandbox->last_seq);
        cu_json_close(out, '}');
    }
    cu_json_close(out, ']');
}

/* Leaves the object open. */
static void put_json(struct cu_buf *out, const struct cu_verification *result, bool feed_differs,
                     const struct survey *survey, const struct cu_verify_options *options)
{
    const struct cu_verifier *verifier = &result->verifier;
    const struct cu_tally *tally = &verifier->tally;
    const struct gaps *gaps = &survey->gaps;
    struct cu_hash root = cu_tree_root(&verifier->tree);

    cu_json_open(out, NULL, '{');
    cu_json_text(out, "verdict",
                 cu_str(feed_differs          ? "feed_differs"
                        : survey->unwitnessed ? "unwitnessed"
                                              : cu_verdict_words[result->verdict]));
    if (result->reason[0])
        cu_json_text(out, "reason", cu_str(result->reason));
    if (result->file[0])
        cu_json_text(out, "file", cu_str(result->file));
    if (result->in_log) {
        cu_json_uint(out, "offset", verifier->at.offset);
        cu_json_uint(out, "commit", verifier->at.commit);
        cu_json_uint(out, "seq", verifier->at.seq);
    }
    cu_json_bool(out, "key_pinned", options->key_file);
    if (cu_verification_holds(result)) {
        cu_json_hex(out, "log", CU_BYTES_OF(verifier->identity.id));
        if (verifier->replica)
            cu_json_bool(out, "replica", true);
        cu_json_uint(out, "size", verifier->tree.size);
        cu_json_base64(out, "root", CU_BYTES_OF(root));
        if (tally->commits)
            cu_json_time(out, "sealed", verifier->time);
        cu_json_uint(out, "records", tally->records);
        cu_json_uint(out, "commits", tally->commits);
        cu_json_uint(out, "segments", tally->segments);
        cu_json_uint(out, "sandboxes", verifier->state.seen);
        cu_json_uint(out, "complete_sandboxes", verifier->state.complete);
        cu_json_uint(out, "gaps", gaps->count);
        cu_json_uint(out, "lost", gaps->lost);
        cu_json_uint(out, "pruned_segments", tally->pruned_segments);
        cu_json_uint(out, "pruned_records", tally->pruned_records);
        cu_json_uint(out, "unsealed_bytes", tally->unsealed_bytes);
        cu_witnesses_json(out, &survey->testimony);
        if (survey->testimony.pinned)
            put_sandboxes_json(out, survey);
    }
}

static void put_row(struct cu_buf *out, const char *label, uint64_t count, const char *noun)
{
    cu_buf_printf(out, "  %-11s", label);
    cu_put_counted(out, count, noun);
}

static void put_gaps(struct cu_buf *out, const struct gaps *gaps)
{
    if (!gaps->count) {
        cu_buf_puts(out, "  Gaps       none\n");
        return;
    }
    cu_buf_puts(out, cu_colour(CU_YELLOW));
    put_row(out, "Gaps", gaps->count, "gap");
    if (gaps->of_unknown_size && !gaps->lost) {
        cu_buf_puts(out, ", with an unknown number of events");
    } else {
        cu_buf_puts(out, gaps->of_unknown_size ? ", with at least " : ", with ");
        cu_put_counted(out, gaps->lost, "event");
    }
    cu_buf_printf(out, " lost%s\n", cu_colour(CU_PLAIN));
    cu_buf_put(out, cu_buf_view(&gaps->lines));
    if (gaps->count > GAPS_LISTED)
        cu_buf_puts(out, "               and more: `custody query --kind gap` lists them all\n");
}

static void put_sandboxes(struct cu_buf *out, const struct survey *survey)
{
    size_t left = cu_map_size(&survey->standings.sandboxes);
    const struct cu_standing *sandbox;

    if (left > SANDBOXES_LISTED)
        cu_buf_puts(out, "    The latest sandboxes; --json lists them all:\n");
    CU_MAP_EACH (sandbox, &survey->standings.sandboxes) {
        if (left-- > SANDBOXES_LISTED)
            continue;
        cu_buf_puts(out, "    ");
        cu_buf_hex(out, cu_span(sandbox->id.bytes, 4));
        cu_buf_putc(out, ' ');
        cu_text_escape(out, cu_buf_view(&sandbox->name));
        cu_buf_puts(out, ": ");
        cu_witnessed_text(out, &survey->testimony, sandbox->last_seq);
    }
}

static void put_details(struct cu_buf *out, const struct cu_verifier *verifier,
                        const struct survey *survey, const struct cu_verify_options *options)
{
    const struct cu_tally *tally = &verifier->tally;

    cu_buf_printf(out, "  Log        %s\n", verifier->identity.origin);
    put_row(out, "Holds", tally->records, "record");
    cu_buf_puts(out, " of ");
    cu_put_counted(out, verifier->state.seen, "sandbox");
    cu_buf_puts(out, ", in ");
    cu_put_counted(out, tally->segments, "segment");
    if (tally->commits) {
        cu_buf_puts(out, "\n  Last seal  ");
        cu_time_format(out, verifier->time, 0);
    }
    cu_buf_putc(out, '\n');
    put_gaps(out, &survey->gaps);
    if (tally->pruned_segments) {
        put_row(out, "Pruned", tally->pruned_records, "record");
        cu_buf_puts(out, " in ");
        cu_put_counted(out, tally->pruned_segments, "segment");
        cu_buf_puts(out, ", past their retention by this machine's clock\n");
    }
    if (tally->unsealed_bytes) {
        put_row(out, "Unsealed", tally->unsealed_bytes, "byte");
        cu_buf_puts(out, " at the end: a commit being written, or torn by a crash\n");
    }
    if (verifier->replica)
        cu_buf_puts(out,
                    "  Replica    it has all that its monitor noted; the host may have written "
                    "more\n");
    if (options->checkpoint_file)
        cu_buf_puts(out, "  Checkpoint the log extends the one given\n");
    cu_witnesses_text(out, &survey->testimony);
    put_sandboxes(out, survey);
    if (!options->key_file)
        cu_buf_puts(out,
                    "\nThis used the store's own key, so it cannot tell if the whole store was "
                    "replaced.\nKeep a copy of custody.pub elsewhere, and pass it as --key.\n");
}

static void put_text(struct cu_buf *out, const struct cu_verification *result,
                     const struct survey *survey, const struct cu_verify_options *options)
{
    CU_AUTO_BUF struct cu_buf reason = {0};

    cu_verification_explain(result, &reason);
    if (result->verdict == CU_UNCHECKED) {
        cu_warn("could not check: %s", cu_buf_str(&reason));
        return;
    }
    if (survey->unwitnessed)
        cu_buf_printf(out, "%sNOT WITNESSED%s: ", cu_colour(CU_RED), cu_colour(CU_PLAIN));
    else if (result->verdict == CU_INTACT)
        cu_buf_printf(out, "%sIntact%s", cu_colour(CU_GREEN), cu_colour(CU_PLAIN));
    else if (result->verdict == CU_TAMPERED)
        cu_buf_printf(out, "%sTAMPERED%s: ", cu_colour(CU_RED), cu_colour(CU_PLAIN));
    else
        cu_buf_printf(out, "%sIntact as far as it goes, with no proof of where it ends%s: ",
                      cu_colour(CU_YELLOW), cu_colour(CU_PLAIN));
    cu_text_escape(out, cu_buf_view(&reason));
    cu_buf_putc(out, '\n');
    if (result->verdict != CU_TAMPERED)
        put_details(out, &result->verifier, survey, options);
}

static int read_number(const struct cu_call *call, int option, const char *name, uint64_t *out)
{
    const char *word = cu_option(call, option);

    if (word && !cu_text_number(cu_str(word), out))
        return cu_fail(-EINVAL, "--%s takes a whole number; not '%.100s'", name, word);
    return 0;
}

/* Before the log is verified, so that a log which is growing has all that the dump does. */
static int load_feed(const struct cu_call *call, struct cu_audit *audit)
{
    const char *dump = cu_option(call, 'f'), *profile = cu_option(call, 'p');
    const char *limit = cu_option(call, 'l');

    if (!dump)
        return profile || cu_option(call, 'F') || limit
                   ? cu_fail(-EINVAL, "--profile, --from and --limit need --feed")
                   : 0;
    CU_TRY(read_number(call, 'F', "from", &audit->from));
    if (limit && !cu_units_read(cu_size_units, limit, &audit->least_limit))
        return cu_fail(-EINVAL,
                       "--limit takes a whole number of bytes, such as 8192 or 8K; not '%.100s'",
                       limit);
    audit->profile_given = profile;
    if (profile && cu_text_is(cu_str(profile), cu_profile_words[CU_PROFILE_FULL]))
        audit->profile = CU_PROFILE_FULL;
    else if (profile && !cu_text_is(cu_str(profile), cu_profile_words[CU_PROFILE_SUMMARY]))
        return cu_fail(-EINVAL, "--profile takes summary or full; not '%.100s'", profile);
    return cu_audit_load(audit, dump);
}

static int judge_feed(const char *path, const struct cu_verifier *verifier, struct cu_audit *audit)
{
    CU_AUTO_STORE struct cu_store store = CU_NO_STORE;

    CU_TRY(cu_store_open(path, &store));
    CU_TRY(cu_audit_judge(audit, &store, verifier->identity.id, verifier->tree.size));
    if (!audit->judged && !cu_audit_fault_count(audit))
        return cu_fail(-ERANGE, "every event of the dump is pruned from the log, or before --from");
    return 0;
}

static int report(const struct cu_call *call, const struct cu_verification *result,
                  const struct survey *survey, const struct cu_verify_options *options,
                  const struct cu_audit *audit)
{
    bool differs = audit && cu_audit_fault_count(audit);
    CU_AUTO_BUF struct cu_buf out = {0};

    if (cu_option(call, 'j')) {
        put_json(&out, result, differs, survey, options);
        if (audit)
            CU_TRY(cu_audit_json(audit, &out));
        cu_buf_puts(&out, "}\n");
    } else if (differs) {
        /* The first line must not say that all is well. */
        CU_TRY(cu_audit_text(audit, result->verifier.tree.size, &out));
        cu_buf_puts(&out, "\nThe store, taken alone: ");
        put_text(&out, result, survey, options);
    } else {
        put_text(&out, result, survey, options);
        if (audit) {
            cu_buf_putc(&out, '\n');
            CU_TRY(cu_audit_text(audit, result->verifier.tree.size, &out));
        }
    }
    CU_TRY(cu_print(&out));
    return differs || survey->unwitnessed ? CU_TAMPERED : (int)result->verdict;
}

static void free_survey(struct survey *survey)
{
    cu_buf_free(&survey->gaps.lines);
    cu_testimony_free(&survey->testimony);
    cu_standings_free(&survey->standings);
}

/* Someone who requires witnesses does not take the seeds' word for what follows them. */
static void judge_quorum(struct survey *survey, struct cu_verification *result)
{
    uint64_t reach = cu_testimony_reach(&survey->testimony), size = result->verifier.tree.size;

    survey->unwitnessed = !reach;
    if (reach && reach == size)
        return;
    result->verdict = CU_END_UNPROVEN;
    snprintf(result->reason, sizeof result->reason,
             "%" PRIu64 " of its %" PRIu64
             " records have the cosignatures of %zu of the witnesses given",
             reach, size, survey->testimony.quorum);
}

static unsigned count_threads(void)
{
    cpu_set_t cpus;

    /* It fails only where there are too many to fit the set. */
    return sched_getaffinity(0, sizeof cpus, &cpus) < 0
               ? THREADS_MAX
               : (unsigned)CU_MIN(CPU_COUNT(&cpus), THREADS_MAX);
}

static int verify(const struct cu_call *call)
{
    CU_AUTO(free_survey) struct survey survey = {0};
    struct cu_verify_options options = {.key_file = cu_option(call, 'k'),
                                        .replica = cu_option(call, 'r'),
                                        .checkpoint_file = cu_option(call, 'c'),
                                        .testimony = &survey.testimony};
    const char *path = call->operands[0] ? call->operands[0] : call->store;
    CU_AUTO_AUDIT struct cu_audit audit = {0};
    CU_AUTO_VERIFICATION struct cu_verification result = {.verifier = {.now = cu_wall_time(),
                                                                       .on_event = note_event,
                                                                       .on_commit = show_progress,
                                                                       .context = &survey}};

    if (call->operands[0] && cu_is_bundle(path))
        return cu_verify_bundle(call, &options);
    CU_TRY(cu_refuse_near_bundle(path));
    survey.verifier = &result.verifier;
    CU_TRY(cu_witnesses_given(call, &survey.testimony));
    CU_TRY(load_feed(call, &audit));
    /* Witnesses are judged sandbox by sandbox, which takes every event in order. */
    options.threads = survey.testimony.pinned ? 1 : count_threads();
    cu_verify_path(path, &options, &result);
    cu_progress_end();
    if (survey.testimony.pinned && cu_verification_holds(&result))
        judge_quorum(&survey, &result);
    if (!audit.db || !cu_verification_holds(&result))
        return report(call, &result, &survey, &options, NULL);
    CU_TRY(judge_feed(path, &result.verifier, &audit));
    return report(call, &result, &survey, &options, &audit);
}

const struct cu_command cu_command_verify = {
    .name = "verify",
    .summary = "check that a log or a bundle has not been tampered with",
    .usage = "[PATH] [--key FILE] [--checkpoint FILE] [--witness FILE]... [--feed FILE] [--json]",
    .help = "Checks every record, seal and header of the store at PATH, and where its log ends.\n"
            "With --feed, it then compares a SIEM's copy of the events with the log.\n"
            "PATH may be a bundle, as a ZIP or unpacked, which needs --key. Its report and other\n"
            "readable files are checked too, and it exits 3 if a sandbox may lack records.\n\n"
            "Exit status:\n"
            "  0  intact; gaps and pruning are printed\n"
            "  1  tampered with; the file, the offset and the first bad commit are named,\n"
            "     or each event of the feed that is edited, missing or invented;\n"
            "     or the witnesses that are required have not cosigned it\n"
            "  2  it could not check\n"
            "  3  intact as far as it goes, with no proof of where it ends\n\n"
            "Examples:\n"
            "  sudo custody verify\n"
            "  custody verify alice.zip --key web-3.pub\n"
            "  custody verify /mnt/web-3 --key web-3.pub --checkpoint monday.checkpoint\n"
            "  sudo custody verify --feed dump.json\n",
    .option_help =
        "  --key FILE          a copy of custody.pub that was kept elsewhere\n"
        "  --checkpoint FILE   an earlier checkpoint, which the log must extend\n"
        "  --witness FILE      require cosignatures by the keys in FILE; may be repeated\n"
        "  --quorum K          any K of those witnesses are enough (default: all)\n"
        "  --replica           your own monitor keeps PATH: take its word for the end\n"
        "  --feed FILE         OCSF or CEF events in any order; - is standard input\n"
        "  --from SEQ          the feed starts here, and not where the log does\n"
        "  --profile NAME      the feed must be summary, or full\n"
        "  --limit BYTES       no event of the feed may be shortened to less\n"
        "  --json              print the result as one JSON object\n",
    .options = (const struct option[]){{"key", required_argument, NULL, 'k'},
                                       {"checkpoint", required_argument, NULL, 'c'},
                                       {"witness", required_argument, NULL, 'w'},
                                       {"quorum", required_argument, NULL, 'q'},
                                       {"replica", no_argument, NULL, 'r'},
                                       {"feed", required_argument, NULL, 'f'},
                                       {"from", required_argument, NULL, 'F'},
                                       {"profile", required_argument, NULL, 'p'},
                                       {"limit", required_argument, NULL, 'l'},
                                       {"json", no_argument, NULL, 'j'},
                                       {0}},
    .most_operands = 1,
    .main = verify,
};
