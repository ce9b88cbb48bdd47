// On Landlock, Node cannot read its own entry in /proc, so process.memoryUsage() would throw.
// Vitest then never exits. This gives the heap's true size, and the peak for the resident size.
const rss = () => process.resourceUsage().maxRSS * 1024;

process.memoryUsage = Object.assign(() => {
  const heap = require("v8").getHeapStatistics();
  return {
    rss: rss(),
    heapTotal: heap.total_heap_size,
    heapUsed: heap.used_heap_size,
    external: heap.external_memory ?? 0,
    arrayBuffers: 0,
  };
}, { rss });
