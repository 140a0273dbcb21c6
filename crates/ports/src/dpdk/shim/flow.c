/* Flow rules, as rte_flow takes them. */

#include <netinet/in.h>
#include <string.h>

#include <rte_flow.h>

/* In network order. An IPv4 address is the last four bytes. */
struct fields {
	uint8_t addresses[2][16];
	uint16_t ports[2];
	uint8_t protocol;
};

struct rule {
	struct fields value, mask;
	uint32_t priority;
	uint16_t queue;
	bool is_ipv6, drops;
};

struct headers {
	union {
		struct rte_flow_item_ipv4 v4;
		struct rte_flow_item_ipv6 v6;
	} ip;
	/* Each of these begins with the ports. */
	union {
		struct rte_flow_item_tcp tcp;
		struct rte_flow_item_udp udp;
		struct rte_flow_item_sctp sctp;
	} transport;
};

static void fill(struct headers *headers, const struct fields *fields, bool is_ipv6, bool has_ports)
{
	/* With ports, the kind of the last item says it, and some drivers refuse to hear it twice. */
	uint8_t protocol = has_ports ? 0 : fields->protocol;

	memset(headers, 0, sizeof(*headers));
	memcpy(&headers->transport, fields->ports, sizeof(fields->ports));
	if (is_ipv6) {
		memcpy(&headers->ip.v6.hdr.src_addr, fields->addresses[0], 16);
		memcpy(&headers->ip.v6.hdr.dst_addr, fields->addresses[1], 16);
		headers->ip.v6.hdr.proto = protocol;
	} else {
		memcpy(&headers->ip.v4.hdr.src_addr, fields->addresses[0] + 12, 4);
		memcpy(&headers->ip.v4.hdr.dst_addr, fields->addresses[1] + 12, 4);
		headers->ip.v4.hdr.next_proto_id = protocol;
	}
}

static enum rte_flow_item_type transport(uint8_t protocol)
{
	switch (protocol) {
	case IPPROTO_TCP: return RTE_FLOW_ITEM_TYPE_TCP;
	case IPPROTO_UDP: return RTE_FLOW_ITEM_TYPE_UDP;
	case IPPROTO_SCTP: return RTE_FLOW_ITEM_TYPE_SCTP;
	default: return RTE_FLOW_ITEM_TYPE_END;
	}
}

/* Gives NULL, or why not. */
const char *shim_add_rule(uint16_t port, const struct rule *rule)
{
	bool has_ports = rule->mask.ports[0] || rule->mask.ports[1];
	struct headers value, mask;
	struct rte_flow_attr attributes = { .ingress = 1, .priority = rule->priority };
	struct rte_flow_item pattern[] = {
		{ .type = RTE_FLOW_ITEM_TYPE_ETH },
		{ .type = rule->is_ipv6 ? RTE_FLOW_ITEM_TYPE_IPV6 : RTE_FLOW_ITEM_TYPE_IPV4,
		  .spec = &value.ip, .mask = &mask.ip },
		{ .type = RTE_FLOW_ITEM_TYPE_END },
		{ .type = RTE_FLOW_ITEM_TYPE_END },
	};
	struct rte_flow_action_queue queue = { .index = rule->queue };
	struct rte_flow_action actions[] = {
		{ .type = rule->drops ? RTE_FLOW_ACTION_TYPE_DROP : RTE_FLOW_ACTION_TYPE_QUEUE,
		  .conf = rule->drops ? NULL : &queue },
		{ .type = RTE_FLOW_ACTION_TYPE_END },
	};
	struct rte_flow_error error = { 0 };

	fill(&value, &rule->value, rule->is_ipv6, has_ports);
	fill(&mask, &rule->mask, rule->is_ipv6, has_ports);
	if (has_ports) {
		pattern[2] = (struct rte_flow_item){
			.type = transport(rule->value.protocol), .spec = &value.transport, .mask = &mask.transport,
		};
		if (pattern[2].type == RTE_FLOW_ITEM_TYPE_END)
			return "only the ports of TCP, UDP and SCTP can be matched";
	}
	if (rte_flow_create(port, &attributes, pattern, actions, &error) != NULL)
		return NULL;
	return error.message ?: "it gives no reason";
}

int shim_clear_rules(uint16_t port)
{
	struct rte_flow_error error;

	return rte_flow_flush(port, &error);
}
