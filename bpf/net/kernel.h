/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The kernel's types that only the network's programs read. See bpf/kernel.h. */
#pragma once

#include "bpf/kernel.h"

#define AF_PACKET 17
#define AF_XDP 44
#define SOCK_RAW 3
#define SOCK_PACKET 10
#define SOCK_TYPE_MASK 0xf
#define IPPROTO_ICMP 1
#define IPPROTO_TCP 6
#define IPPROTO_ICMPV6 58
#define SS_CONNECTING 2
#define SOCK_DONE 1 /* The number of a bit in skc_flags: a FIN has come. */
#define NET_ADMIN_BIT 12

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct net___net {
    struct user_namespace *user_ns;
    struct ns_common ns;
};

struct socket___net {
    enum socket_state___net {
        SS_FREE___net
    } state;
};

struct sock___net {
    struct {
        unsigned long skc_flags;
        struct {
            struct net___net *net;
        } skc_net;
    } __sk_common;
    struct {
        int owned;
    } sk_lock;
    __u8 sk_kern_sock : 1;
    int sk_err;
    __u32 sk_max_ack_backlog;
    struct socket___net *sk_socket;
};

struct tcp_sock___net {
    __u64 bytes_sent, bytes_retrans, bytes_acked, bytes_received;
    __u32 write_seq, snd_nxt;
};

struct sk_buff___net {
    __u16 transport_header, network_header;
};

#pragma clang attribute pop
