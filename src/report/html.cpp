#include <fmt/core.h>
#include <modp_b64.h>

#include <filesystem>

#include "base/error.h"
#include "octavo/report.h"
#include "octavo/version.h"
#include "report/graph_svg.h"
#include "report/markup.h"
#include "report/page_files.h"
#include "report/pictures.h"

// The page is the results as --json writes them, the graph, and a script that builds the rest from those.

namespace octavo {
namespace {

using namespace report;

// The policy forbids every request, whatever the page may come to hold.
constexpr std::string_view kPage = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>{title} · Octavo</title>
<style>{css}</style>
</head>
<body>
<header><span class="brand">Octavo</span><h1>{title}</h1><nav></nav></header>
<main><noscript>This report needs JavaScript. It makes no requests.</noscript></main>
<footer>Written by Octavo {version}. This file holds everything that it shows.</footer>
<div id="parts" hidden>
{parts}</div>
<script>"use strict";
{script}</script>
</body>
</html>
)";

template <class Result>
std::string data_part(std::string_view name, const std::optional<Result>& result) {
  if (!result) return "";
  return fmt::format("<script type=\"application/json\" id=\"{}-data\">{}</script>\n", name,
                     embeddable_json(to_json(*result)));
}

std::string note_part(std::string_view text) {
  return fmt::format("<p class=\"note\">{}</p>\n", escaped(text));
}

std::string png_part(const std::string& png) {
  return fmt::format(R"(<img alt="" src="data:image/png;base64,{}">)",
                     modp::b64_encode(png.data(), png.size()));
}

std::string picture_parts(const Comparison& comparison) {
  constexpr int kMostPictured = 3;
  std::string parts;
  int count = 0;
  for (const OutputComparison& output : comparison.outputs) {
    const auto pictures = count < kMostPictured ? pictures_of(output) : std::nullopt;
    if (!pictures) continue;
    ++count;
    parts += fmt::format(R"(<div data-output="{}" data-full="{}">)", escaped(output.name),
                         pictures->full_difference);
    for (const std::string* png : {&pictures->baseline, &pictures->subject, &pictures->difference})
      parts += png_part(*png);
    parts += "</div>\n";
  }
  return parts;
}

}  // namespace

std::string to_html(const Report& report) {
  std::string parts = data_part("quantize", report.quantization) + data_part("compare", report.comparison) +
                      data_part("inspect", report.inspection) + data_part("bench", report.benchmark);
  for (const std::string& note : report.notes) parts += note_part(note);
  if (report.inspection && !report.inspection->layers.empty()) {
    const GraphPicture graph = draw_graph(*report.inspection);
    parts += graph.svg;
    if (!graph.used_graphviz)
      parts += note_part(
          "The graph is drawn as one column. For a better layout, install Graphviz (apt-get install "
          "graphviz) and write the report again.");
  }
  if (report.comparison) parts += picture_parts(*report.comparison);
  for (const DrawnAnswers& drawn : report.pictures)
    parts += fmt::format("<div data-picture=\"{}\">{}{}</div>\n", escaped(drawn.name),
                         png_part(drawn.baseline_png), png_part(drawn.subject_png));
  return fmt::format(kPage,
                     fmt::arg("title", escaped(std::filesystem::path(report.title).filename().string())),
                     fmt::arg("css", kPageCss), fmt::arg("version", version()), fmt::arg("parts", parts),
                     fmt::arg("script", kPageScript));
}

std::string to_svg(const Report& report) {
  if (!report.inspection)
    fail_input("there is no graph to draw: no model was written, or it could not be compiled");
  return draw_graph(*report.inspection).svg;
}

}  // namespace octavo
