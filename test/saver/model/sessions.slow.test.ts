import { ALL_CASES, QUICK_CASES, sessionsSuite } from "./sessions-suite.js";

sessionsSuite(ALL_CASES.filter((one) => !QUICK_CASES.includes(one)));
