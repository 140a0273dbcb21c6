/* Starting DPDK, and finding its devices. driver/ffi.rs declares what these files define. */

#include <stdio.h>
#include <string.h>

#include <rte_dev.h>
#include <rte_errno.h>
#include <rte_ethdev.h>

const char *const shim_driver_folder = RTE_EAL_PMD_PATH;

int shim_start(int count, char **arguments, cookie_write_function_t *log)
{
	FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = log });

	if (stream == NULL)
		return -ENOMEM;
	rte_openlog_stream(stream);
	return rte_eal_init(count, arguments) < 0 ? -(rte_errno ?: EIO) : 0;
}

/* Gives the first port of the device called `name`. */
int shim_find(const char *name, uint16_t *port, struct rte_device **device)
{
	struct rte_eth_dev_info info;

	RTE_ETH_FOREACH_DEV(*port) {
		if (rte_eth_dev_info_get(*port, &info) == 0 && strcmp(rte_dev_name(info.device), name) == 0) {
			*device = info.device;
			return 0;
		}
	}
	return -ENODEV;
}

void shim_remove(struct rte_device *device)
{
	uint16_t port;

	RTE_ETH_FOREACH_DEV_OF(port, device)
		rte_eth_dev_close(port);
	rte_dev_remove(device);
}
