// What an application does with the package, whichever way it loaded it. It prints what it saw as JSON.
module.exports = async function scenario({
  saverPackage,
  storePackage,
  runsPackage,
  workerPackage,
  langgraph,
  messages,
}) {
  const { RedisDeltaSaver, DiffChannel } = saverPackage;
  const { Annotation, MessagesAnnotation, messagesStateReducer, START, StateGraph } = langgraph;
  const [url, prefix] = process.argv.slice(2);
  const states = {
    plain: MessagesAnnotation,
    diff: Annotation.Root({ messages: new DiffChannel(messagesStateReducer) }),
  };

  const seen = { worker: typeof workerPackage?.createCompactionWorker };
  for (const [name, state] of Object.entries(states)) {
    const config = { configurable: { thread_id: name } };
    const builder = new StateGraph(state)
      .addNode("reply", () => ({ messages: [new messages.AIMessage("Hello.")] }))
      .addEdge(START, "reply");

    const writer = await RedisDeltaSaver.fromUrl(url, { prefix });
    await builder.compile({ checkpointer: writer }).invoke({ messages: [new messages.HumanMessage("Hi.")] }, config);
    await writer.end();

    const reader = await RedisDeltaSaver.fromUrl(url, { prefix });
    const { values } = await builder.compile({ checkpointer: reader }).getState(config);
    await reader.end();
    seen[name] = {
      texts: values.messages.map((message) => message.content),
      // Not instanceof: LangChain's classes answer yes to instances of their other build too.
      ownConstructors: [messages.HumanMessage, messages.AIMessage].map(
        (type, i) => values.messages[i].constructor === type,
      ),
    };
  }

  const store = new storePackage.RedisStore(url, { prefix });
  await new StateGraph(MessagesAnnotation)
    .addNode("remember", (_, config) => config.store.put(["users", "ada"], "drink", { likes: "tea" }).then(() => ({})))
    .addEdge(START, "remember")
    .compile({ store })
    .invoke({ messages: [] });
  seen.remembered = (await store.search(["users"])).map((item) => item.value);
  await store.end();

  const saver = new RedisDeltaSaver(url, { prefix });
  const chat = new StateGraph(MessagesAnnotation)
    .addNode("reply", () => ({ messages: [new messages.AIMessage("Hello.")] }))
    .addEdge(START, "reply")
    .compile({ checkpointer: saver });
  const worker = await runsPackage.createRunWorker({ saver, url, graphs: { chat } });
  const runs = runsPackage.createRuns({ saver, url });
  const { runId } = await runs.start("run", { graph: "chat", input: { messages: [new messages.HumanMessage("Hi.")] } });
  seen.run = [];
  for await (const { data } of runs.join("run", runId)) seen.run.push(data.status ?? data.reply.messages[0].content);
  await Promise.all([runs.close(), worker.close()]);
  // This part of the package is loaded at its first use.
  seen.isSound = (await saver.verify("run")).ok;
  await saver.end();
  console.log(JSON.stringify(seen));
};
