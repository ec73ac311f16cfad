import { historySuite } from "./history-suite.js";

historySuite([2, 3, 4]);
