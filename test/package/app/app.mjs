import * as messages from "@langchain/core/messages";
import * as langgraph from "@langchain/langgraph";
import * as saverPackage from "langgraph-redis-delta";
import * as runsPackage from "langgraph-redis-delta/runs";
import * as storePackage from "langgraph-redis-delta/store";
import * as workerPackage from "langgraph-redis-delta/worker";
import scenario from "./scenario.cjs";

void scenario({ saverPackage, storePackage, runsPackage, workerPackage, langgraph, messages });
