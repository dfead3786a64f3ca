# Frameworks whose projects have no program that answers a question. The first that fits is taken.
#   file, text  Patterns for a file's path and for its text. Each named group is a <value> for the other keys.
#   fallback    It is taken only if the project has no program and no server.
#   package     What it needs beside the project's own dependencies.
#   program     What a Python project runs in its environment. `prefix` comes before that.
- file: langgraph\.json
  text: '"graphs"\s*:\s*\{\s*"(?P<graph>[^"]+)"'
  package: langgraph-cli[inmem]
  prefix: LANGGRAPH_CLI_NO_ANALYTICS=1 LANGGRAPH_NO_VERSION_CHECK=true
  program: langgraph dev --no-browser --no-reload --allow-blocking --port $PORT
  service:
    ready: /ok
    request:
      path: /runs/wait
      body: {assistant_id: <graph>, input: {messages: "{{messages}}"}}
    answer: messages[-1].content

- file: (?:src/)?mastra/index\.[jt]s
  text: 'new Mastra\((?:(?s:.*?)\bagents:\s*\{\s*["'']?(?P<agent>[\w-]+))?'
  prefix: MASTRA_TELEMETRY_DISABLED=1
  program: npx mastra start
  service:
    request:
      path: /api/agents/<agent>/generate
      body: {messages: "{{messages}}"}
    answer: text

- file: (?:(?P<parent>[\w./-]+)/)?(?P<app>\w+)/agent\.py
  text: (?m)^root_agent\b
  program: adk api_server --auto_create_session --no-reload --port $PORT ./<parent>
  service:
    request:
      path: /run
      body:
        app_name: <app>
        user_id: "{{conversation_id}}"
        session_id: "{{conversation_id}}"
        new_message: {role: user, parts: [{text: "{{input}}"}]}
    answer: $[-1].content.parts[?!@.thought].text

# The project's own server, which speaks ChatKit's protocol.
- file: .*\.py
  text: (?ms)^from chatkit\b.*?\.post\(\s*["'](?P<route>/[\w/-]*chatkit[\w/-]*)
  service:
    request:
      path: <route>
      body:
        type: threads.create
        params:
          input: {content: [{type: input_text, text: "{{input}}"}], attachments: [], inference_options: {}}
    next_request:
      body:
        type: threads.add_user_message
        params:
          thread_id: "{{conversation_id}}"
          input: {content: [{type: input_text, text: "{{input}}"}], attachments: [], inference_options: {}}
    conversation_id: thread.id
    answer: $[?@.type == 'thread.item.done' && @.item.type == 'assistant_message'].item.content[*].text

- file: (?:src/)?(?P<module>[\w/]+)\.py
  text: (?ms)^from pydantic_ai import .*^(?P<agent>\w+)(?::[^=\n]+)? *= *Agent\b
  fallback: true
  program: python -c "import sys; from <module> import <agent> as a; print(a.run_sync(sys.stdin.read()).output)"

- file: (?:src/)?(?P<module>[\w/]+)\.py
  text: (?ms)^from agents import .*^(?P<agent>\w+)(?::[^=\n]+)? *= *Agent\b
  fallback: true
  program: >-
    python -c "import sys, agents; from <module> import <agent> as a;
    print(agents.Runner.run_sync(a, sys.stdin.read()).final_output)"
