/* DPDK's side of each comparison. Whole loops are here, so that DPDK's inline functions are inlined
 * with constant sizes. An answer is a value plus 1, or 0 for none. */

#define ALLOW_EXPERIMENTAL_API
#include <stdbool.h>

#include <rte_acl.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_fib.h>
#include <rte_fib6.h>
#include <rte_hash.h>
#include <rte_hash_crc.h>
#include <rte_mempool.h>
#include <rte_ring.h>
#include <rte_version.h>

#define BURST 32
#define MOST_BATCH 256
#define MOST_HELD 2048
#define INLINE static __rte_always_inline
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define MUST(condition) \
    do { \
        if (!(condition)) \
            rte_exit(2, "%s failed: %s\n", #condition, rte_strerror(rte_errno)); \
    } while (0)

static const char *new_name(void) {
    static char name[16];
    static int count;
    snprintf(name, sizeof name, "beside%d", count++);
    return name;
}

const char *beside_start(int count, char **words) {
    return rte_eal_init(count, words) < 0 ? NULL : rte_version();
}

/* Rings */

struct value {
    uint64_t first, second;
};

#define BY_KIND(call, ...) (is_multi ? call(true, __VA_ARGS__) : call(false, __VA_ARGS__))
#define PUSH(how, ...) (is_multi ? rte_ring_mp_enqueue_##how(__VA_ARGS__) : rte_ring_sp_enqueue_##how(__VA_ARGS__))
#define POP(how, ...) (is_multi ? rte_ring_mc_dequeue_##how(__VA_ARGS__) : rte_ring_sc_dequeue_##how(__VA_ARGS__))

struct rte_ring *beside_ring_new(uint32_t slots) {
    struct rte_ring *ring = rte_ring_create_elem(new_name(), sizeof(struct value), slots, SOCKET_ID_ANY, 0);
    MUST(ring);
    return ring;
}

INLINE uint64_t cycle(bool is_multi, struct rte_ring *ring, uint32_t burst, uint64_t count) {
    uint64_t checksum = 0;
    if (burst == 1) {
        for (uint64_t number = 0; number < count; number++) {
            struct value in = {number, 0}, out;
            while (PUSH(elem, ring, &in, sizeof in) != 0) {}
            while (POP(elem, ring, &out, sizeof out) != 0) {}
            checksum += out.first + out.second;
        }
        return checksum;
    }
    struct value batch[BURST] __rte_cache_aligned;
    for (int n = 0; n < BURST; n++)
        batch[n] = (struct value){n + 1, 0};
    for (uint64_t round = 0; round < count / BURST; round++) {
        while (!PUSH(bulk_elem, ring, batch, sizeof *batch, BURST, NULL)) {}
        while (!POP(bulk_elem, ring, batch, sizeof *batch, BURST, NULL)) {}
        KEEP(batch);
        checksum += batch[0].first;
    }
    return checksum;
}

INLINE void produce(bool is_multi, struct rte_ring *ring, uint32_t burst, uint64_t count) {
    for (uint64_t number = 0; burst == 1 && number < count; number++) {
        struct value in = {number, 0};
        while (PUSH(elem, ring, &in, sizeof in) != 0) {}
    }
    struct value batch[BURST] __rte_cache_aligned;
    for (uint64_t first = 0; burst != 1 && first < count; first += BURST) {
        for (int n = 0; n < BURST; n++)
            batch[n] = (struct value){first + n, 0};
        for (unsigned sent = 0; sent < BURST;)
            sent += PUSH(burst_elem, ring, batch + sent, sizeof *batch, BURST - sent, NULL);
    }
}

INLINE uint64_t consume(bool is_multi, struct rte_ring *ring, uint32_t burst, uint64_t left) {
    uint64_t checksum = 0;
    while (left > 0 && burst == 1) {
        struct value out;
        if (POP(elem, ring, &out, sizeof out) == 0) {
            checksum += out.first + out.second;
            left--;
        }
    }
    struct value batch[BURST] __rte_cache_aligned;
    while (left > 0) {
        unsigned taken = POP(burst_elem, ring, batch, sizeof *batch, BURST, NULL);
        for (unsigned n = 0; n < taken; n++)
            checksum += batch[n].first + batch[n].second;
        left -= taken;
    }
    return checksum;
}

uint64_t beside_ring_cycle(struct rte_ring *ring, bool is_multi, uint32_t burst, uint64_t count) {
    return BY_KIND(cycle, ring, burst, count);
}

void beside_ring_produce(struct rte_ring *ring, bool is_multi, uint32_t burst, uint64_t count) {
    BY_KIND(produce, ring, burst, count);
}

uint64_t beside_ring_consume(struct rte_ring *ring, bool is_multi, uint32_t burst, uint64_t count) {
    return BY_KIND(consume, ring, burst, count);
}

/* Pools. A cache of the caller's own spares DPDK the look-up of the thread's. */

struct rte_mempool *beside_pool_new(const char *driver, uint32_t objects, uint32_t size) {
    struct rte_mempool *pool = rte_mempool_create_empty(new_name(), objects, size, 0, 0, SOCKET_ID_ANY,
                                                        RTE_MEMPOOL_F_NO_IOVA_CONTIG);
    MUST(pool && rte_mempool_set_ops_byname(pool, driver, NULL) == 0 && rte_mempool_populate_default(pool) > 0);
    return pool;
}

static struct rte_mempool_cache *new_cache(void) {
    struct rte_mempool_cache *cache = rte_mempool_cache_create(RTE_MEMPOOL_CACHE_MAX_SIZE, SOCKET_ID_ANY);
    MUST(cache);
    return cache;
}

static void free_cache(struct rte_mempool_cache *cache, struct rte_mempool *pool) {
    rte_mempool_cache_flush(cache, pool);
    rte_mempool_cache_free(cache);
}

INLINE uint64_t get_and_put(struct rte_mempool *pool, uint32_t burst, uint32_t held, uint64_t count) {
    struct rte_mempool_cache *cache = new_cache();
    void *objects[MOST_HELD] __rte_cache_aligned;
    uint64_t got = 0;
    for (uint64_t round = count / held; round > 0; round--) {
        for (uint32_t n = 0; n < held; n += burst)
            got += burst * (rte_mempool_generic_get(pool, objects + n, burst, cache) == 0);
        KEEP(objects);
        for (uint32_t n = 0; n < held; n += burst)
            rte_mempool_generic_put(pool, objects + n, burst, cache);
    }
    free_cache(cache, pool);
    return got;
}

uint64_t beside_pool_cycle(struct rte_mempool *pool, uint32_t burst, uint32_t held, uint64_t count) {
    return burst == 1 ? get_and_put(pool, 1, held, count) : get_and_put(pool, BURST, held, count);
}

/* Gets through a cache and puts without one, as a thread that DPDK does not know would. */
uint64_t beside_pool_cycle_uncached(struct rte_mempool *pool, uint64_t count) {
    struct rte_mempool_cache *cache = new_cache();
    uint64_t got = 0;
    for (void *object; count > 0 && rte_mempool_generic_get(pool, &object, 1, cache) == 0; count--, got++)
        rte_mempool_generic_put(pool, &object, 1, NULL);
    free_cache(cache, pool);
    return got;
}

void beside_pool_free(struct rte_mempool *pool) { rte_mempool_free(pool); }

/* Flows */

INLINE uint32_t crc(const void *key, uint32_t len, uint32_t hash) {
    for (uint32_t n = 0; n < len / 8; n++)
        hash = rte_hash_crc_8byte(((const unaligned_uint64_t *)key)[n], hash);
    return hash;
}

static uint32_t crc_16(const void *key, uint32_t len __rte_unused, uint32_t hash) { return crc(key, 16, hash); }
static uint32_t crc_48(const void *key, uint32_t len __rte_unused, uint32_t hash) { return crc(key, 48, hash); }

/* A cuckoo table cannot be filled to the brim, and is quicker with room to spare. */
struct rte_hash *beside_hash_new(uint32_t len, const uint8_t *keys, size_t count) {
    struct rte_hash *table = rte_hash_create(&(struct rte_hash_parameters){
        .name = new_name(), .entries = count * 3 / 2, .key_len = len, .hash_func = len == 16 ? crc_16 : crc_48,
        .socket_id = rte_socket_id()});
    MUST(table);
    for (size_t n = 0; n < count; n++)
        MUST(rte_hash_add_key_data(table, keys + n * len, (void *)(n + 1)) == 0);
    return table;
}

INLINE uint64_t find_keys(struct rte_hash *table, uint32_t len, bool is_inline, const uint8_t *keys, size_t count,
                          uint32_t batch, uint32_t *answers) {
    uint64_t checksum = 0;
    for (size_t at = 0; at < count; at += batch) {
        const void *pointers[BURST];
        hash_sig_t hashes[BURST];
        void *values[BURST];
        uint64_t hits;
        for (uint32_t n = 0; n < batch; n++) {
            pointers[n] = keys + (at + n) * len;
            hashes[n] = is_inline ? crc(pointers[n], len, 0) : 0;
        }
        if (batch == 1 && is_inline)
            hits = rte_hash_lookup_with_hash_data(table, *pointers, *hashes, values) >= 0;
        else if (batch == 1)
            hits = rte_hash_lookup_data(table, *pointers, values) >= 0;
        else if (is_inline)
            rte_hash_lookup_with_hash_bulk_data(table, pointers, hashes, batch, &hits, values);
        else
            rte_hash_lookup_bulk_data(table, pointers, batch, &hits, values);
        checksum += hits & 1 ? (uintptr_t)values[0] : 0;
        for (uint32_t n = 0; answers && n < batch; n++)
            answers[at + n] = hits >> n & 1 ? (uintptr_t)values[n] : 0;
    }
    return checksum;
}

uint64_t beside_hash_look_up(struct rte_hash *table, uint32_t len, bool is_inline, const uint8_t *keys, size_t count,
                             uint32_t batch, uint32_t *answers) {
#define FIND(len, batch) find_keys(table, len, is_inline, keys, count, batch, answers)
    if (batch == 1)
        return len == 16 ? FIND(16, 1) : FIND(48, 1);
    return len == 16 ? FIND(16, BURST) : FIND(48, BURST);
}

uint64_t beside_hash_replace(struct rte_hash *table, uint32_t len, const uint8_t *old, const uint8_t *new,
                             size_t count) {
    uint64_t replaced = 0;
    for (; count > 0; count--, old += len, new += len) {
        bool was_there = rte_hash_del_key_with_hash(table, old, crc(old, len, 0)) >= 0;
        replaced += was_there & (rte_hash_add_key_with_hash_data(table, new, crc(new, len, 0), NULL) == 0);
    }
    return replaced;
}

void beside_hash_free(struct rte_hash *table) { rte_hash_free(table); }

/* Prefixes */

struct route {
    uint8_t address[16];
    uint32_t value;
    uint8_t len;
};

INLINE uint32_t word_at(const uint8_t *bytes) { return rte_be_to_cpu_32(*(const unaligned_uint32_t *)bytes); }

/* Entries are as small as will do: those of IPv6 also number its groups. */
void *beside_fib_new(bool is_ipv6, uint32_t groups, const struct route *routes, size_t count) {
    struct rte_fib_conf ipv4 = {.type = RTE_FIB_DIR24_8, .max_routes = count, .dir24_8 = {RTE_FIB_DIR24_8_1B, groups}};
    struct rte_fib6_conf ipv6 = {.type = RTE_FIB6_TRIE, .max_routes = count, .trie = {RTE_FIB6_TRIE_4B, groups}};
    void *fib = is_ipv6 ? (void *)rte_fib6_create(new_name(), SOCKET_ID_ANY, &ipv6)
                        : (void *)rte_fib_create(new_name(), SOCKET_ID_ANY, &ipv4);
    MUST(fib);
    for (const struct route *route = routes; route < routes + count; route++)
        MUST(is_ipv6 ? rte_fib6_add(fib, (void *)route->address, route->len, route->value + 1) == 0
                     : rte_fib_add(fib, word_at(route->address), route->len, route->value + 1) == 0);
    return fib;
}

bool beside_fib_select(void *fib, bool is_ipv6, bool is_vector) {
    if (is_ipv6)
        return !rte_fib6_select_lookup(fib, is_vector ? RTE_FIB6_LOOKUP_TRIE_VECTOR_AVX512 : RTE_FIB6_LOOKUP_TRIE_SCALAR);
    return !rte_fib_select_lookup(fib, is_vector ? RTE_FIB_LOOKUP_DIR24_8_VECTOR_AVX512
                                                 : RTE_FIB_LOOKUP_DIR24_8_SCALAR_MACRO);
}

uint64_t beside_fib_look_up(void *fib, bool is_ipv6, uint8_t *addresses, size_t count, uint32_t batch,
                            uint32_t *answers) {
    uint64_t checksum = 0, found[MOST_BATCH] __rte_cache_aligned;
    for (size_t at = 0; at < count; at += batch) {
        if (is_ipv6)
            rte_fib6_lookup_bulk(fib, (void *)(addresses + 16 * at), found, batch);
        else
            rte_fib_lookup_bulk(fib, (void *)(addresses + 4 * at), found, batch);
        checksum += found[0];
        for (uint32_t n = 0; answers && n < batch; n++)
            answers[at + n] = found[n];
    }
    return checksum;
}

void beside_fib_free(void *fib, bool is_ipv6) { is_ipv6 ? rte_fib6_free(fib) : rte_fib_free(fib); }

/* Rules. A tuple is the protocol, three bytes of padding, both addresses and both ports. */

struct rule {
    uint8_t addresses[2][16];
    uint16_t ports[2][2];
    uint8_t lens[2], protocol;
};

RTE_ACL_RULE_DEF(acl_rule, 11);

struct rte_acl_ctx *beside_acl_new(bool is_ipv6, const struct rule *rules, size_t count) {
    int words = is_ipv6 ? 4 : 1, ports = 1 + 2 * words;
    struct rte_acl_config config = {
        .num_categories = 1, .num_fields = ports + 2, .defs = {{RTE_ACL_FIELD_TYPE_BITMASK, 1, 0, 0, 0}}};
    for (int n = 1; n < ports; n++)
        config.defs[n] = (struct rte_acl_field_def){RTE_ACL_FIELD_TYPE_MASK, 4, n, n, 4 * n};
    for (int end = 0; end < 2; end++)
        config.defs[ports + end] =
            (struct rte_acl_field_def){RTE_ACL_FIELD_TYPE_RANGE, 2, ports + end, ports, 4 * ports + 2 * end};
    struct rte_acl_ctx *acl =
        rte_acl_create(&(struct rte_acl_param){new_name(), SOCKET_ID_ANY, RTE_ACL_RULE_SZ(ports + 2), count});
    MUST(acl);
    for (size_t n = 0; n < count; n++) {
        struct acl_rule rule = {.data = {.category_mask = 1, .priority = count - n, .userdata = n + 1}};
        rule.field[0] = (struct rte_acl_field){{.u8 = rules[n].protocol}, {.u8 = UINT8_MAX}};
        for (int end = 0; end < 2; end++) {
            for (int word = 0; word < words; word++) {
                int len = rules[n].lens[end] - 32 * word;
                rule.field[1 + end * words + word] = (struct rte_acl_field){
                    {.u32 = word_at(rules[n].addresses[end] + 4 * word)}, {.u32 = len < 0 ? 0 : RTE_MIN(len, 32)}};
            }
            rule.field[ports + end] =
                (struct rte_acl_field){{.u16 = rules[n].ports[end][0]}, {.u16 = rules[n].ports[end][1]}};
        }
        MUST(rte_acl_add_rules(acl, (struct rte_acl_rule *)&rule, 1) == 0);
    }
    MUST(rte_acl_build(acl, &config) == 0);
    return acl;
}

bool beside_acl_select(struct rte_acl_ctx *acl, uint32_t algorithm) { return !rte_acl_set_ctx_classify(acl, algorithm); }

uint64_t beside_acl_look_up(struct rte_acl_ctx *acl, const uint8_t **tuples, size_t count, uint32_t batch,
                            uint32_t *answers) {
    uint64_t checksum = 0;
    uint32_t found[MOST_BATCH] __rte_cache_aligned;
    for (size_t at = 0; at < count; at += batch) {
        rte_acl_classify(acl, tuples + at, found, batch, 1);
        checksum += found[0];
        if (answers)
            memcpy(answers + at, found, batch * sizeof *found);
    }
    return checksum;
}

void beside_acl_free(struct rte_acl_ctx *acl) { rte_acl_free(acl); }
