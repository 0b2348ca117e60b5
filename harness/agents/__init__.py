"""Memory systems. Add one here to build it in; its docstring's first line describes it."""

BUILT_IN = {
    "flat": "harness.agents.flat:Flat",
    "summarizing": "harness.agents.summarizing:Summarizing",
    "extracting": "harness.agents.extracting:Extracting",
    "linked": "harness.agents.linked:Linked",
    "hybrid": "harness.agents.hybrid:Hybrid",
    "no-memory": "harness.agents.no_memory:NoMemory",
    "tool-user": "harness.agents.tool_user:ToolUser",
    "mem0": "harness.agents.packages.mem0:Mem0",
    "langmem": "harness.agents.packages.langmem:LangMem",
    "langgraph": "harness.agents.packages.langgraph:LangGraphStore",
    "langchain": "harness.agents.packages.langchain:LangChainStore",
    "http": "harness.agents.http:HttpMemory",
}

DEFAULT_AGENTS = ("flat", "summarizing", "no-memory")
