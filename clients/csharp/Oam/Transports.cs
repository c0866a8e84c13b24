#nullable enable
using System;
using System.Collections.Generic;
using System.ComponentModel;
using System.Diagnostics;
using System.IO;
using System.Net.WebSockets;
using System.Text;
using System.Threading;
using System.Threading.Tasks;

namespace Oam
{
    /// <summary>Carries whole messages. One send and one receive may run at a time.</summary>
    interface ITransport : IDisposable
    {
        Task SendAsync(byte[] message);

        /// <summary>Throws, with the cause, once the bridge has ended.</summary>
        Task<string> ReceiveAsync();
    }

    /// <summary>`oam stdio` as a child process. It also ends by itself if the game crashes.</summary>
    sealed class ProcessTransport : ITransport
    {
        readonly Process process = new Process();
        volatile string lastLogLine = "";

        public ProcessTransport(string program, IEnumerable<string> flags, Action<string>? onLog)
        {
            process.StartInfo = new ProcessStartInfo(program)
            {
                UseShellExecute = false,
                CreateNoWindow = true,
                RedirectStandardInput = true,
                RedirectStandardOutput = true,
                RedirectStandardError = true,
                StandardOutputEncoding = Encoding.UTF8,
                StandardErrorEncoding = Encoding.UTF8,
                ArgumentList = { "stdio" },
            };
            foreach (var flag in flags) process.StartInfo.ArgumentList.Add(flag);
            process.ErrorDataReceived += (_, line) =>
            {
                if (string.IsNullOrEmpty(line.Data)) return;
                lastLogLine = line.Data;
                onLog?.Invoke(line.Data);
            };
            try { process.Start(); }
            catch (Win32Exception error)
            {
                throw new OamException(OamException.Disconnected, $"{program} cannot be started: {error.Message}");
            }
            process.BeginErrorReadLine();
        }

        public async Task SendAsync(byte[] message)
        {
            var input = process.StandardInput.BaseStream;
            await input.WriteAsync(message, 0, message.Length);
            input.WriteByte((byte)'\n');
            await input.FlushAsync();
        }

        public async Task<string> ReceiveAsync()
        {
            if (await process.StandardOutput.ReadLineAsync() is string line) return line;
            process.WaitForExit();
            throw new IOException($"it exited with {process.ExitCode}. {lastLogLine}");
        }

        public void Dispose()
        {
            try { process.Kill(); }
            catch (InvalidOperationException) { } // it has exited
            process.Dispose();
        }
    }

    /// <summary>A connection to `oam websocket`.</summary>
    sealed class SocketTransport : ITransport
    {
        readonly ClientWebSocket socket = new ClientWebSocket();
        readonly byte[] buffer = new byte[1 << 16];

        public async Task ConnectAsync(Uri address, string? key, CancellationToken cancellation)
        {
            socket.Options.Proxy = null;
            if (key != null) socket.Options.SetRequestHeader("Authorization", $"Bearer {key}");
            try { await socket.ConnectAsync(address, cancellation); }
            catch (WebSocketException error)
            {
                throw new OamException(OamException.Disconnected, $"{address}: {error.Message}");
            }
        }

        public Task SendAsync(byte[] message) =>
            socket.SendAsync(new ArraySegment<byte>(message), WebSocketMessageType.Text, true, default);

        public async Task<string> ReceiveAsync()
        {
            var message = new MemoryStream();
            while (true)
            {
                var part = await socket.ReceiveAsync(new ArraySegment<byte>(buffer), default);
                if (part.MessageType == WebSocketMessageType.Close)
                    throw new IOException($"it closed the connection. {part.CloseStatusDescription}");
                message.Write(buffer, 0, part.Count);
                if (part.EndOfMessage) return Encoding.UTF8.GetString(message.ToArray());
            }
        }

        public void Dispose() => socket.Dispose();
    }
}
