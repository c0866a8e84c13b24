// Talk to a ferryman, who remembers you the next time. An empty line leaves.
// dotnet run --project clients/csharp/Sample [PATH-OF-OAM]
using System;
using System.IO;
using Oam;

const string SavePath = "odo.json";
const int Fare = 3;
var coins = 10;

string SellTickets(int count)
{
    if (count < 1 || count * Fare > coins)
        throw new InvalidOperationException($"The traveller has {coins} coins, and cannot buy {count}.");
    coins -= count * Fare;
    return $"Sold {count} for {count * Fare} coins.";
}

var tools = new[]
{
    new Tool("get_fare", "What a crossing costs.", new Func<string>(() => $"{Fare} coins")),
    new Tool("sell_tickets", "Sell tickets for the ferry.", new Func<int, string>(SellTickets)),
};

try
{
    using var bridge = Bridge.Start(args.Length > 0 ? args[0] : "oam", onLog: Console.Error.WriteLine);
    bridge.Warning += Console.Error.WriteLine;
    var odo = File.Exists(SavePath)
        ? await Character.RestoreAsync(bridge, File.ReadAllText(SavePath), tools, prewarm: true)
        : await Character.CreateAsync(bridge, new { name = "Odo", role = "a ferryman" }, tools, prewarm: true);

    Console.Write("> ");
    while (Console.ReadLine() is { Length: > 0 } line)
    {
        var shown = "";
        var reply = await odo.TalkAsync(line, onText: text =>
        {
            Console.Write(text.StartsWith(shown, StringComparison.Ordinal) ? text[shown.Length..] : $"\n{text}");
            shown = text;
        });
        Console.WriteLine($"\n({reply.Emotion}; you have {coins} coins)");
        if (reply.EndsConversation) break;
        foreach (var option in reply.PlayerOptions) Console.WriteLine($"  - {option}");
        Console.Write("> ");
    }
    File.WriteAllText(SavePath, await odo.SaveAsync());
    return 0;
}
catch (OamException error)
{
    Console.Error.WriteLine(error.Message);
    return 1;
}
