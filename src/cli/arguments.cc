#include "cli/arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <type_traits>

#include "cli/check.h"
#include "cli/diff.h"
#include "cli/help.h"
#include "cli/init.h"
#include "cli/json_output.h"
#include "cli/lock.h"
#include "cli/ls.h"
#include "cli/scales.h"
#include "formats/limits.h"
#include "io/parallel.h"
#include "text/numbers.h"
#include "text/text.h"
#include "text/urls.h"

namespace ckptest::detail::cli {
namespace {

// CLI11 would take an empty value, which is what an unset shell variable gives, as a default.
CLI::Option* AddValue(CLI::App& app, const std::string& flag, const std::string& type,
                      const std::string& help, std::function<void(const std::string&)> store) {
  const auto store_each = [flag, store = std::move(store)](const CLI::results_t& values) {
    for (const std::string& value : values) {
      if (value.empty()) throw UsageError(flag.substr(flag.find(',') + 1) + " is given no value");
      store(value);
    }
    return true;
  };
  return app.add_option(flag, CLI::callback_t(store_each), help)->type_name(type);
}

template <class Target>
CLI::Option* AddPath(CLI::App& app, const std::string& flag, Target& path, const std::string& help,
                     const std::string& type = "FILE") {
  return AddValue(app, flag, type, help, [&path](const std::string& value) { path = value; });
}

void AddInput(CLI::App& app, const std::string& name, Path& path,
              const std::string& help = "The checkpoint") {
  AddPath(app, name, path, help, "")->required();
}

void AddInputs(CLI::App& app, std::vector<Path>& paths) {
  const auto store = [&paths](const std::string& path) { paths.emplace_back(path); };
  AddValue(app, "PATH", "", "The checkpoints", store)
      ->required()
      ->expected(1, -1)
      ->allow_extra_args();
}

CLI::Option* AddRepeatable(CLI::App& app, const std::string& flag, const std::string& type,
                           std::vector<std::string>& values, const std::string& help) {
  const auto store = [&values](const std::string& value) { values.push_back(value); };
  return AddValue(app, flag, type, help + " (repeatable)", store)->take_all();
}

template <class Number>
Number ParseFlagNumber(const std::string& flag, const std::string& text) {
  const std::optional<Number> number = ParseNumber<Number>(text);
  if (!number) {
    throw UsageError(Cat(flag, " takes ", std::is_integral_v<Number> ? "a whole" : "a",
                         " number, not ", Quoted(WithoutSecrets(text))));
  }
  return *number;
}

CLI::Option* AddBound(CLI::App& app, const std::string& flag, std::optional<double>& bound,
                      const std::string& help) {
  return AddValue(app, flag, "X", help, [flag, &bound](const std::string& text) {
    bound = ParseFlagNumber<double>(flag, text);
  });
}

int ParseThreads(const std::string& text) {
  const int threads = ParseFlagNumber<int>("--threads", text);
  if (threads < 1 || threads > kMostThreads) {
    throw UsageError(Cat("--threads must be from 1 to ", kMostThreads, ", and it is ", threads));
  }
  return threads;
}

CLI::Option* AddOver(CLI::App& app, std::optional<Over>& over, const std::string& help) {
  return AddValue(app, "--over", "SPAN", help, [&over](const std::string& text) {
    const std::map<std::string, Over> spans = {{"row", Over::kRow},
                                               {"matrix", Over::kMatrix},
                                               {"tensor", Over::kTensor},
                                               {"all", Over::kAll}};
    if (!spans.contains(text))
      throw UsageError("--over takes row, matrix, tensor or all, not " + Quoted(text));
    over = spans.at(text);
  });
}

void AddGeneralFlags(CLI::App& app, Settings& settings) {
  app.add_flag_callback(
         "--json", [&settings] { settings.json = true; }, "Print one JSON value, and nothing else")
      ->disable_flag_override();
  AddValue(app, "--threads", "N", "Use N threads, not one for each core",
           [&settings](const std::string& text) { settings.threads = ParseThreads(text); });
}

PartNumber ParsePart(const std::string& text) {
  const std::size_t slash = text.find('/');
  if (slash != std::string::npos) {
    const PartNumber part = {ParseFlagNumber<int>("--part", text.substr(0, slash)),
                             ParseFlagNumber<int>("--part", text.substr(slash + 1))};
    if (part.number >= 1 && part.number <= part.count) return part;
  }
  throw UsageError("--part takes I/N, with I from 1 to N, not " + Quoted(text));
}

void AddSelectionFlags(CLI::App& app, Selection& selection) {
  const std::string group = "Tensors, in the order applied";
  app.add_flag("--dequantize", selection.dequantize,
               "See FP8, GPTQ, AWQ and the like as F32 weights")
      ->group(group);
  app.add_flag("--hf-layout", selection.hf_layout, "See GGUF and ONNX with their source's names")
      ->group(group);
  AddRepeatable(app, "--strip-prefix", "PREFIX", selection.strip_prefixes,
                "Strip it from the names that have it")
      ->group(group);
  AddRepeatable(app, "--select", "GLOB", selection.select, "Keep only these tensors")->group(group);
  AddRepeatable(app, "--except", "GLOB", selection.except, "Leave these out")->group(group);
  AddValue(app, "--part", "I/N", "Keep part I, from 1, of N parts of about equal bytes",
           [&selection](const std::string& text) { selection.part = ParsePart(text); })
      ->group(group);
}

void AddLimitFlags(CLI::App& app, OpenOptions& limits) {
  for (const OpenLimit& limit : kOpenLimits) {
    const std::string flag(limit.flag);
    const auto store = [flag, &value = limits.*limit.field](const std::string& text) {
      value = ParseFlagNumber<std::int64_t>(flag, text);
    };
    AddValue(app, flag, "N", Cat(limit.help, " (", limits.*limit.field, ")"), store)
        ->group("Limits on what is opened");
  }
}

// Gives --source, for other flags that need it.
CLI::Option* AddSourceFlags(CLI::App& app, SourceOptions& options) {
  CLI::Option* source =
      AddPath(app, "--source", options.path, "Require that it is faithful to this model", "PATH");
  const auto store_slack = [&options](const std::string& text) {
    options.slack = ParseFlagNumber<double>("--slack", text);
  };
  for (CLI::Option* flag :
       {AddPath(app, "--adapter", options.adapter, "Merge this LoRA into the source first", "PATH"),
        app.add_flag("--rounded", options.rounded,
                     "Require that these very weights were quantised"),
        AddValue(app, "--slack", "X", "Multiply the bounds of quantised tensors by X", store_slack),
        AddRepeatable(app, "--ignore", "GLOB", options.ignore,
                      "Do not compare these tensors or settings")}) {
    flag->needs(source);
  }
  return source;
}

void DefineLs(CLI::App& app, LsOptions& options) {
  AddInput(app, "PATH", options.path);
  app.add_flag("--stats", options.stats, "Read the values, and add their statistics");
  app.add_flag("--no-fold", options.no_fold, "Give each tensor a line of its own");
}

void DefineDiff(CLI::App& app, DiffOptions& options) {
  AddInput(app, "REFERENCE", options.reference, "The checkpoint that is trusted");
  AddInput(app, "ACTUAL", options.actual, "The checkpoint that is judged");
  AddBound(app, "--relerr", options.tolerance.relerr, "Allow |a - r| / |r| up to X");
  AddBound(app, "--cos", options.tolerance.cos, "Allow a cosine down to X");
  AddBound(app, "--max-abs", options.tolerance.max_abs, "Allow each value to be off by up to X");
  AddOver(app, options.tolerance.over,
          "Hold each row, matrix or tensor to the bounds, or all as one");
  app.add_flag("--in-order", options.in_order,
               "Take them as activations, and find the first that diverges");
  AddPath(app, "--report", options.report, "Write every tensor's figures as TSV");
  AddPath(app, "--html", options.html, "Write a page with a heat map and a sortable table");
}

void DefineScales(CLI::App& app, ScalesOptions& options) {
  AddInputs(app, options.paths);
  AddPath(app, "--out", options.out, "Write the distributions as JSON");
  AddPath(app, "--samples", options.samples, "Write the first scale of a few tensors as JSON");
}

void DefineLock(CLI::App& app, LockArguments& options) {
  AddInput(app, "PATH", options.path);
  AddPath(app, "-o,--out", options.out, "The lock to write")->required();
  app.add_flag("--no-sketches", options.no_sketches,
               "Keep only digests: an eighth of the size, and no --relerr");
}

void DefineCheck(CLI::App& app, CheckOptions& options) {
  AddInputs(app, options.paths);
  CLI::Option* source = AddSourceFlags(app, options.source);
  AddPath(app, "--html", options.html, "Write a page of each tensor's error over its bound")
      ->needs(source);
  CLI::Option* lock = AddPath(app, "--lock", options.lock, "Require the bytes that were locked");
  CLI::Option* relerr = AddBound(app, "--relerr", options.tolerance.relerr,
                                 "Allow an estimated relerr up to X from the lock")
                            ->needs(lock);
  AddOver(app, options.tolerance.over, "Hold each tensor to --relerr, or all as one")
      ->needs(relerr);
  AddValue(app, "--sample", "X", "Read only this share of each large matrix",
           [&options](const std::string& text) {
             options.sample = ParseFlagNumber<double>("--sample", text);
           })
      ->excludes(lock);
  AddPath(app, "--junit", options.junit, "Write a JUnit XML report");
}

void DefineInit(CLI::App& app, InitOptions& options) {
  AddInput(app, "PATH", options.path);
  AddPath(app, "-o,--out", options.folder, "Write there, not in the current folder", "FOLDER");
  AddSourceFlags(app, options.source);
}

class Parser {
 public:
  Parser() {
    app_.get_formatter()->column_width(28);
    app_.set_version_flag("--version", "ckptest " CKPTEST_VERSION);
    app_.require_subcommand(0, 1);
    AddGeneralFlags(app_, *settings_);
    Add("ls", "List the format, the metadata and the tensors", kLsHelp, DefineLs, RunLs);
    Add("diff", "Compare two checkpoints, and name likely causes", kDiffHelp, DefineDiff, RunDiff);
    Add("scales", "Show how the scales of quantised tensors are distributed", kScalesHelp,
        DefineScales, RunScales);
    Add("lock", "Record a checkpoint in a file small enough to commit", kLockHelp, DefineLock,
        RunLock);
    Add("check", "Check that checkpoints are sound, and faithful to a source or a lock", kCheckHelp,
        DefineCheck, RunCheck);
    Add("init", "Write a GoogleTest project that guards a checkpoint", kInitHelp, DefineInit,
        RunInit);
  }

  Call Parse(const std::vector<std::string>& arguments) {
    const bool json = AsksForJson(arguments);
    try {
      app_.parse(std::vector(arguments.rbegin(), arguments.rend()));
    } catch (const CLI::CallForHelp&) {
      return Say(json ? NoteJson("help", Help()) : Help());
    } catch (const CLI::CallForVersion& version) {
      return Say(json ? NoteJson("version", CKPTEST_VERSION) : Cat(version.what(), '\n'));
    } catch (const CLI::ParseError& error) {
      throw UsageError(Cat(Escape(Mistake(error)), '\n', Advice()));
    }
    if (!call_.run) throw UsageError(Cat("no command is given\n", Advice()));
    return call_;
  }

 private:
  static Call Say(std::string text) {
    return {[text = std::move(text)] { return Reply{Outcome::kHolds, text}; }};
  }

  template <class Options>
  void Add(const char* name, const char* summary, const char* help,
           void (*define)(CLI::App&, Options&), Reply (*run)(const Settings&, const Options&)) {
    CLI::App& command = *app_.add_subcommand(name, summary)->group("Commands");
    examples_[&command] = help;
    const auto options = std::make_shared<Options>();
    define(command, *options);
    AddGeneralFlags(command, *settings_);
    AddSelectionFlags(command, settings_->selection);
    AddLimitFlags(command, settings_->limits);
    command.callback([this, options, run] {
      call_.run = [settings = settings_, options, run] {
        const ThreadLimit threads(settings->threads);
        Reply reply = run(*settings, *options);
        if (const auto& part = settings->selection.part; part && !settings->json) {
          reply.text.insert(0, part->Text() + '\n');
        }
        return reply;
      };
      if constexpr (std::is_same_v<Options, CheckOptions>) call_.checked = options->paths.at(0);
    });
  }

  // CLI11 has footers, but its later releases reflow them, which breaks up the examples.
  std::string Help() const {
    const std::vector<CLI::App*> chosen = app_.get_subcommands();
    std::string flags = app_.help();
    flags.erase(flags.find_last_not_of('\n') + 1);
    return Cat(flags, "\n\n", chosen.empty() ? kMainHelp : examples_.at(chosen[0]), '\n');
  }

  // A misspelt flag explains more than the missing argument that CLI11 would report first.
  std::string Mistake(const CLI::ParseError& error) const {
    std::vector<std::string> unknown = app_.remaining(true);
    std::erase(unknown, "--");
    if (unknown.empty()) return error.what();
    const char* kind = unknown[0].starts_with('-')      ? "there is no flag "
                       : app_.get_subcommands().empty() ? "there is no command "
                                                        : "there is one argument too many: ";
    const std::size_t value = unknown[0].starts_with('-') ? unknown[0].find('=') + 1 : 0;
    return kind + Quoted(unknown[0].substr(0, value) + WithoutSecrets(unknown[0].substr(value)));
  }

  std::string Advice() const {
    const std::vector<CLI::App*> chosen = app_.get_subcommands();
    if (!chosen.empty()) return Cat("See `ckptest ", chosen[0]->get_name(), " --help`.");
    std::vector<std::string> names;
    for (const CLI::App* command : app_.get_subcommands([](const CLI::App*) { return true; })) {
      names.push_back(command->get_name());
    }
    return Cat("The commands are ", Join(names, ", "), ". See `ckptest --help`.");
  }

  CLI::App app_{"Look inside an ML checkpoint, and guard one.", "ckptest"};
  std::shared_ptr<Settings> settings_ = std::make_shared<Settings>();
  std::map<const CLI::App*, const char*> examples_;
  Call call_;
};

}  // namespace

Call ParseArguments(const std::vector<std::string>& arguments) { return Parser().Parse(arguments); }

bool AsksForJson(const std::vector<std::string>& arguments) {
  const auto flags_end = std::find(arguments.begin(), arguments.end(), "--");
  return std::find(arguments.begin(), flags_end, "--json") != flags_end;
}

}  // namespace ckptest::detail::cli
