/* A mempool with no objects of its own, whose operations are Rust's. */

#include <rte_malloc.h>
#include <rte_mbuf.h>

/* What driver/mbufs.rs takes an mbuf to be. */
#define AT(field, offset) _Static_assert(offsetof(struct rte_mbuf, field) == offset, #field " has moved")
AT(buf_addr, 0);
AT(buf_iova, 8);
AT(data_off, 16);
AT(refcnt, 18);
AT(nb_segs, 20);
AT(ol_flags, 24);
AT(pkt_len, 36);
AT(data_len, 40);
AT(buf_len, 54);
AT(pool, 56);
AT(next, 64);
_Static_assert(sizeof(struct rte_mbuf) == 128, "an mbuf has another size");
_Static_assert(RTE_PKTMBUF_HEADROOM == 128, "the pool's buffers have another headroom");

static int make_nothing(struct rte_mempool *pool __rte_unused)
{
	return 0;
}

static unsigned int count_all(const struct rte_mempool *pool)
{
	return pool->size;
}

/* Call it once. */
int shim_register(rte_mempool_enqueue_t enqueue, rte_mempool_dequeue_t dequeue)
{
	struct rte_mempool_ops ops = {
		.name = "penstock", .alloc = make_nothing, .get_count = count_all,
		.enqueue = enqueue, .dequeue = dequeue,
	};

	return rte_mempool_register_ops(&ops);
}

struct rte_mempool *shim_mempool(const char *name, unsigned int count, uint16_t room, void *memory, size_t len)
{
	struct rte_pktmbuf_pool_private sizes = { .mbuf_data_room_size = room };
	struct rte_mempool_memhdr *chunk = rte_zmalloc(NULL, sizeof(*chunk), 0);
	struct rte_mempool *pool = rte_mempool_create_empty(name, count, sizeof(struct rte_mbuf) + room, 0,
							    sizeof(sizes), SOCKET_ID_ANY, 0);

	if (chunk == NULL || pool == NULL || rte_mempool_set_ops_byname(pool, "penstock", NULL) != 0) {
		rte_free(chunk);
		rte_mempool_free(pool);
		return NULL;
	}
	rte_pktmbuf_pool_init(pool, &sizes);
	/* Drivers that register memory with their device themselves, such as mlx5, look for it here. */
	*chunk = (struct rte_mempool_memhdr){ .mp = pool, .addr = memory, .iova = RTE_BAD_IOVA, .len = len };
	STAILQ_INSERT_TAIL(&pool->mem_list, chunk, next);
	pool->nb_mem_chunks = 1;
	pool->populated_size = count;
	pool->flags &= ~RTE_MEMPOOL_F_NON_IO;
	return pool;
}

void **shim_owner(struct rte_mempool *pool)
{
	return &pool->pool_data;
}

void shim_free(struct rte_mbuf *chain)
{
	rte_pktmbuf_free(chain);
}
