// Plays the C# client as a game would, on one thread, and prints what it saw as JSON.
// Arguments: the path of oam, or the address and the key of a listener.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.ComponentModel;
using System.Globalization;
using System.Threading;
using System.Threading.Tasks;
using Oam;

enum Deck { Upper, Lower }

sealed class MainLoop : SynchronizationContext
{
    public readonly BlockingCollection<Action> Work = new();
    public override void Post(SendOrPostCallback callback, object state) => Work.Add(() => callback(state));
}

static class Checks
{
    static readonly Dictionary<string, object> Seen = new();
    static readonly HashSet<int> Threads = new();

    static void Main(string[] args)
    {
        var commas = (CultureInfo)CultureInfo.InvariantCulture.Clone();
        commas.NumberFormat.NumberDecimalSeparator = ",";
        CultureInfo.DefaultThreadCurrentCulture = commas;
        var loop = new MainLoop();
        SynchronizationContext.SetSynchronizationContext(loop);
        var game = PlayAsync(args);
        while (!game.IsCompleted) loop.Work.Take()();
        game.GetAwaiter().GetResult();
        Seen["otherThreads"] = Threads.Count - (Threads.Contains(Environment.CurrentManagedThreadId) ? 1 : 0);
        Console.OpenStandardOutput().Write(System.Text.Encoding.UTF8.GetBytes(Json.From(Seen).ToString()));
    }

    static async Task<string> Failure(Func<Task> act)
    {
        try { await act(); }
        catch (OamException error) { return $"{error.Code}: {error.Message}"; }
        catch (Exception error) { return error.GetType().Name; }
        return null;
    }

    static async Task<string> Book([Description("Who travels.")] string[] names, Deck deck, int bags, double tip = 0.5)
    {
        Threads.Add(Environment.CurrentManagedThreadId);
        await Task.Delay(10);
        return FormattableString.Invariant($"{string.Join("+", names)} {deck} {bags} {tip}");
    }

    static async Task PlayAsync(string[] args)
    {
        using var bridge = args.Length == 1 ? Bridge.Start(args[0]) : await Bridge.ConnectAsync(args[0], args[1]);
        var (warnings, texts, changes) = (new List<string>(), new List<string>(), new List<Json>());
        bridge.Warning += warnings.Add;
        bridge.Notified += (_, change) => changes.Add(change["newValue"]);
        (Seen["warnings"], Seen["texts"], Seen["changes"]) = (warnings, texts, changes);

        var world = await World.CreateAsync(bridge, new { fare = 2.5, seed = long.MaxValue, log = new string('é', 300_000) });
        await bridge.RequestAsync("world/subscribe", new { world = world.Id });
        await world.SetAsync("sign", "\"\\\n\u0001\u2028🚢");
        Seen["world"] = await (await World.RestoreAsync(bridge, await world.SaveAsync())).GetAsync("");

        using var leaving = new CancellationTokenSource();
        var tools = new[]
        {
            new Tool("book", "Books.", Book),
            new Tool("refuse", "Refuses.", new Action(() => throw new InvalidOperationException("no oil"))),
            new Tool("wait", "Waits.", new Func<CancellationToken, Task>(async token =>
            {
                token.Register(() => Seen["toolWasCancelled"] = true);
                leaving.Cancel();
                await Task.Delay(-1, token);
            })),
        };
        Seen["schema"] = tools[0].Definition["parameters"];
        var odo = await Character.CreateAsync(bridge, new { name = "Odo", rol = "misspelt" }, tools, world);
        var reply = await odo.TalkAsync("Book us.", onEmotion: emotion => Seen["emotion"] = emotion, onText: text =>
        {
            Threads.Add(Environment.CurrentManagedThreadId);
            texts.Add(text);
        });
        Seen["reply"] = reply;
        Seen["cancelled"] = await Failure(() => odo.TalkAsync("Wait.", cancellation: leaving.Token));

        var save = await odo.SaveAsync();
        await odo.DeleteAsync();
        Seen["deleted"] = await Failure(() => odo.TalkAsync("Hello?"));
        Seen["cutSave"] = await Failure(() => Character.RestoreAsync(bridge, save[..^9]));
        odo = await Character.RestoreAsync(bridge, "\uFEFF" + save, tools, world);
        Seen["restored"] = (await bridge.RequestAsync("npc/list"))["npcs"];
        Seen["replyAfterRestoring"] = await odo.TalkAsync("Again.");

        await bridge.RequestAsync("shutdown");
        await Task.Delay(500);
        Seen["gone"] = await Failure(() => bridge.RequestAsync("ping"));
        Seen["missing"] = await Failure(() => Task.FromResult(Bridge.Start("no-such-oam")));
    }
}
