#include "base/hash.h"

#include <sodium.h>

#include "tests/unit/unit.h"

TEST(parts_are_joined_and_hashed_as_fips_180_says)
{
    CU_AUTO_BUF struct cu_buf hex = {0};
    struct cu_hash hash = cu_sha256(cu_str("a"), cu_span(NULL, 0), cu_str("bc"));

    cu_buf_hex(&hex, CU_BYTES_OF(hash));
    assert_text(&hex, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(each_length_and_split_is_hashed_as_libsodium_does)
{
    uint8_t bytes[320];
    struct cu_hash expected, hash;

    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)unit_random();
    for (size_t size = 0; size <= sizeof bytes; size++) {
        size_t split = unit_random() % (size + 1);

        crypto_hash_sha256(expected.bytes, bytes, size);
        hash = cu_sha256(cu_span(bytes, split), cu_span(bytes + split, size - split));
        ck_assert_msg(CU_SAME(hash, expected), "%zu bytes", size);
    }
}
