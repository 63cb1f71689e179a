#include "tools/trainer/report/page.h"

#include "core/base/install.h"

namespace trainer::cli {
namespace {

// The policy forbids every request, whatever the page comes to hold.
constexpr std::string_view kPage = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:; media-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>trainer</title>
<link rel="icon" href="data:,">
<style>{}</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="data">{}</script>
<script>{}</script>
<script type="module">{}</script>
</body>
</html>
)";

std::string page_part(const std::string& name) {
  return std::string(MappedFile(shipped("report") / name).bytes());
}

}  // namespace

void check_page(const fs::path& file) {
  if ((file.extension() != ".html" && file.extension() != ".htm") || fs::is_directory(file)) {
    fail("-o {}: this command writes a page; name a file that ends in .html", file.string());
  }
  if (!fs::exists(shipped("report/plotly.min.js"))) {
    fail("this trainer was built without plotly.js, which a page needs; see docs/building.md");
  }
}

void write_page(const std::string& name, const Json& data, const fs::path& file) {
  // JSON has "<" only inside strings, where "</script>" would end the element.
  std::string text;
  for (const char letter : dump(data)) {
    text += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  if (file.has_parent_path()) {
    create_folder(file.parent_path());
  }
  replace_file(file, fmt::format(kPage, page_part("page.css"), text, page_part("plotly.min.js"),
                                 page_part("page.js") + page_part(name + ".js")));
}

}  // namespace trainer::cli
