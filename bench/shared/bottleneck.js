// A worker as in worker.go, on Bottleneck.
const Bottleneck = require("bottleneck");

const plan = JSON.parse(process.argv[2]);
const [host, port] = plan.Addr.split(":");
const limiter = new Bottleneck({
  id: "bench",
  maxConcurrent: plan.Limit,
  datastore: "ioredis",
  clientOptions: { host, port },
});

let tasks = 0, busy = 0;
async function task() {
  if (plan.Length > 0) {
    const began = process.hrtime.bigint();
    await new Promise((resolve) => setTimeout(resolve, plan.Length / 1e6));
    busy += Number(process.hrtime.bigint() - began);
  }
  tasks++;
}

limiter.ready().then(() => {
  for (let i = 0; i < plan.Callers; i++) {
    (async () => { for (;;) await limiter.schedule(task); })();
  }
  process.stdin.on("data", () => console.log(tasks, busy, process.cpuUsage().user + process.cpuUsage().system)).on("end", () => process.exit());
});
