#pragma once

/* Leaves the calling process only the capabilities that a collector needs, and what it runs none.
 * It loses the network, but can still exec, for the spawner's sake. */
int cu_confine_collector(void);

/* Leaves it only what a digester needs to find and read any file. */
int cu_confine_digester(void);
