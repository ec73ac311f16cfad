void require("./scenario.cjs")({
  saverPackage: require("langgraph-redis-delta"),
  storePackage: require("langgraph-redis-delta/store"),
  runsPackage: require("langgraph-redis-delta/runs"),
  workerPackage: require("langgraph-redis-delta/worker"),
  langgraph: require("@langchain/langgraph"),
  messages: require("@langchain/core/messages"),
});
