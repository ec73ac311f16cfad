import { QUICK_CASES, sessionsSuite } from "./sessions-suite.js";

sessionsSuite(QUICK_CASES);
