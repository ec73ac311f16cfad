import { historySuite } from "./history-suite.js";

historySuite([Number(process.env.PROPERTY_SEED ?? 1)]);
