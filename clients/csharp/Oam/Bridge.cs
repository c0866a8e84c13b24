#nullable enable
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Linq;
using System.Text;
using System.Threading;
using System.Threading.Tasks;

namespace Oam
{
    /// <summary>
    /// The one connection to oam that a game needs. Tools and callbacks run in the
    /// SynchronizationContext that opened it: in Unity and Godot, on the main thread.
    /// </summary>
    public sealed class Bridge : IDisposable
    {
        const int MaxMessageBytes = 64 << 20;

        readonly ITransport transport;
        readonly SynchronizationContext? context = SynchronizationContext.Current;
        readonly ConcurrentDictionary<string, Request> requests = new();
        readonly ConcurrentDictionary<string, CancellationTokenSource> runningTools = new();
        readonly object sendingLock = new();
        Task sending = Task.CompletedTask;
        volatile OamException? ending;
        long lastId;
        int isDisposed;

        /// <summary>Something that the bridge ignored or could not do, such as a misspelt option.</summary>
        public event Action<string>? Warning;

        /// <summary>The method and params of a notification outside any request, such as world/changed.</summary>
        public event Action<string, Json>? Notified;

        Bridge(ITransport transport)
        {
            this.transport = transport;
            Task.Run(ReceiveAllAsync);
        }

        /// <summary>Starts `oam stdio` with these flags. onLog gets its stderr, on any thread.</summary>
        public static Bridge Start(string program = "oam", string[]? flags = null, Action<string>? onLog = null) =>
            new Bridge(new ProcessTransport(program, flags ?? Array.Empty<string>(), onLog));

        /// <summary>Joins an `oam websocket` that is running.</summary>
        public static async Task<Bridge> ConnectAsync(
            string address = "ws://127.0.0.1:1977", string? key = null, CancellationToken cancellation = default)
        {
            var transport = new SocketTransport();
            await transport.ConnectAsync(new Uri(address), key, cancellation);
            return new Bridge(transport);
        }

        /// <summary>Any method of the protocol. `tools` answer the calls that it causes.</summary>
        /// <exception cref="OamException"/>
        /// <exception cref="OperationCanceledException"/>
        public Task<Json> RequestAsync(
            string method, object? parameters = null, IEnumerable<Tool>? tools = null, Action<Json>? onEvent = null)
        {
            var id = Interlocked.Increment(ref lastId).ToString();
            var message = Encoded(new { jsonrpc = "2.0", id, method, @params = parameters });
            var request = requests[id] = new Request(tools?.ToArray() ?? Array.Empty<Tool>(), onEvent);
            if (ending != null) FailAll(ending);
            else Send(message);
            return request.Result.Task;
        }

        /// <summary>Ends the connection, and the process if this started it. Open requests fail.</summary>
        public void Dispose()
        {
            FailAll(new OamException(OamException.Disconnected, "The bridge has been disposed."));
            if (Interlocked.Exchange(ref isDisposed, 1) == 0) transport.Dispose();
        }

        static byte[] Encoded(object message)
        {
            var bytes = Encoding.UTF8.GetBytes(JsonWriter.Write(message));
            return bytes.Length < MaxMessageBytes
                ? bytes
                : throw new ArgumentException($"A message must be under {MaxMessageBytes >> 20} MiB.");
        }

        /// <summary>In order, and off the game's thread. If it fails, so does receiving, which has the cause.</summary>
        void Send(byte[] message)
        {
            lock (sendingLock)
                sending = sending.ContinueWith(_ => transport.SendAsync(message), TaskScheduler.Default).Unwrap();
        }

        async Task ReceiveAllAsync()
        {
            try
            {
                while (true)
                {
                    var message = Json.Parse(await transport.ReceiveAsync());
                    Post(() => Handle(message));
                }
            }
            catch (Exception error)
            {
                var cause = new OamException(OamException.Disconnected, $"The bridge is gone: {error.Message}");
                Post(() => FailAll(cause));
            }
        }

        void Post(Action action)
        {
            if (context == null) action();
            else context.Post(_ => action(), null);
        }

        void Handle(Json message)
        {
            if (message["method"].IsNull)
            {
                Finish(message);
                return;
            }
            var method = message["method"].AsString();
            var parameters = message["params"];
            if (method == "tool/cancel")
            {
                if (runningTools.TryRemove(parameters["id"].AsString(), out var running)) running.Cancel();
            }
            else if (parameters["requestId"].IsNull) Notified?.Invoke(method, parameters);
            else if (requests.TryGetValue(parameters["requestId"].AsString(), out var request))
            {
                if (method == "tool/call") _ = AnswerAsync(message["id"].AsString(), parameters["call"], request.Tools);
                else request.Show(parameters["event"]);
            }
        }

        void Finish(Json response)
        {
            var error = response["error"];
            var failure = error.IsNull
                ? null
                : new OamException(error["data"]["code"].AsString(), error["message"].AsString());
            // The bridge could not read a message, so there is no telling whose answer will never come.
            if (response["id"].IsNull) FailAll(failure!);
            else if (requests.TryRemove(response["id"].AsString(), out var request))
            {
                if (failure == null) request.Result.TrySetResult(response["result"]);
                else if (failure.Code == "cancelled") request.Result.TrySetCanceled();
                else request.Result.TrySetException(failure);
                foreach (var warning in response["result"]["warnings"].AsStrings()) Warning?.Invoke(warning);
            }
        }

        async Task AnswerAsync(string id, Json call, Tool[] tools)
        {
            var cancellation = runningTools[id] = new CancellationTokenSource();
            var name = call["name"].AsString();
            byte[] answer;
            try
            {
                var tool = tools.FirstOrDefault(tool => tool.Name == name)
                    ?? throw new InvalidOperationException($"the game has no tool {name}");
                var output = await tool.RunAsync(call["arguments"], cancellation.Token);
                answer = Encoded(new { jsonrpc = "2.0", id, result = new { output } });
            }
            catch (Exception error)
            {
                answer = Encoded(new { jsonrpc = "2.0", id, result = new { output = error.Message, isError = true } });
            }
            if (runningTools.TryRemove(id, out _)) Send(answer);
        }

        void FailAll(OamException cause)
        {
            if (cause.Code == OamException.Disconnected) cause = ending ??= cause;
            foreach (var id in requests.Keys)
                if (requests.TryRemove(id, out var request)) request.Result.TrySetException(cause);
            foreach (var id in runningTools.Keys)
                if (runningTools.TryRemove(id, out var running)) running.Cancel();
        }

        sealed class Request
        {
            public readonly TaskCompletionSource<Json> Result = new(TaskCreationOptions.RunContinuationsAsynchronously);
            public readonly Tool[] Tools;
            readonly Action<Json>? onEvent;

            public Request(Tool[] tools, Action<Json>? onEvent) => (Tools, this.onEvent) = (tools, onEvent);

            /// <summary>What the game's callback throws goes to whoever awaits the request.</summary>
            public void Show(Json streamed)
            {
                if (Result.Task.IsCompleted) return;
                try { onEvent?.Invoke(streamed); }
                catch (Exception error) { Result.TrySetException(error); }
            }
        }
    }
}
