void require("./scenario.cjs")({
  saverPackage: require("langgraph-redis-delta"),
  workerPackage: require("langgraph-redis-delta/worker"),
  langgraph: require("@langchain/langgraph"),
  messages: require("@langchain/core/messages"),
});
