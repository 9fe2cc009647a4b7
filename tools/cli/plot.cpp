#include "plot.hpp"

#include "console.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>

namespace kiln::cli {
namespace {

// The frame around the lines, and the legend below it, in pixels.
constexpr double kFrameLeft = 80;
constexpr double kFrameRight = 780;
constexpr double kFrameTop = 44;
constexpr double kFrameBottom = 464;
constexpr double kLegendTop = kFrameBottom + 72;
constexpr double kLegendSpacing = 19;
constexpr double kLegendIndent = 44;
constexpr double kLetterWidth = 7.5;  // Of the legend's monospace.

// Okabe and Ito's colours, which colour-blind readers can tell apart, with grey for their faint yellow.
constexpr std::array<std::string_view, 8> kLineColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                                          "#e69f00", "#56b4e9", "#000000", "#888888"};
constexpr std::array<std::string_view, 3> kLineDashes = {"none", "8 4", "2 3"};
static_assert(kLineColours.size() * kLineDashes.size() == kMaxPlotSeries);

std::string xml_text(std::string_view text) {
    // The JSON writer replaces what only looks like UTF-8, such as a surrogate.
    const std::string quoted = Json(printable(text, "")).dump(-1, ' ', false, Json::error_handler_t::replace);
    std::string escaped = Json::parse(quoted).get<std::string>();
    const std::pair<std::string_view, std::string_view> replacements[] = {
        {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\xEF\xBF\xBE", "\\ufffe"}, {"\xEF\xBF\xBF", "\\uffff"}};
    for (const auto& [from, to] : replacements) {
        for (std::size_t at = escaped.find(from); at != std::string::npos; at = escaped.find(from, at + to.size()))
            escaped.replace(at, from.size(), to);
    }
    return escaped;
}

std::string text_element(double x, double y, std::string_view attributes, std::string_view text) {
    return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, attributes, xml_text(text));
}

std::string line_element(PlotPoint from, PlotPoint to, std::string_view attributes) {
    return fmt::format("<line x1=\"{:.1f}\" y1=\"{:.1f}\" x2=\"{:.1f}\" y2=\"{:.1f}\" {}/>\n", from.x, from.y, to.x,
                       to.y, attributes);
}

class LogAxis {
public:
    LogAxis(const std::vector<double>& values, double first_pixel, double last_pixel)
        : first_pixel_(first_pixel), last_pixel_(last_pixel) {
        if (values.empty()) return;
        const double least = std::log10(std::ranges::min(values));
        const double greatest = std::log10(std::ranges::max(values));
        // Half a decade or more always has room for a tick.
        const double margin = std::max(0.03 * (greatest - least), (0.5 - (greatest - least)) / 2);
        low_ = least - margin;
        high_ = greatest + margin;
    }

    [[nodiscard]] double pixel(double value) const {
        return first_pixel_ + (std::log10(value) - low_) / (high_ - low_) * (last_pixel_ - first_pixel_);
    }

    /// About a dozen at most: the wider the range, the rounder they are.
    [[nodiscard]] std::vector<double> ticks() const {
        const double decades = high_ - low_;
        const std::vector<double> digits = decades < 1     ? std::vector<double>{1, 1.5, 2, 3, 4, 5, 7}
                                           : decades < 3.5 ? std::vector<double>{1, 2, 5}
                                                           : std::vector<double>{1};
        const int stride = 1 + static_cast<int>(decades / 12);
        std::vector<double> values;
        for (auto power = static_cast<int>(std::floor(low_)); power <= high_; power += stride) {
            for (const double digit : digits) {
                const double position = power + std::log10(digit);
                if (position >= low_ && position <= high_) values.push_back(digit * std::pow(10, power));
            }
        }
        return values;
    }

private:
    double first_pixel_;
    double last_pixel_;
    double low_ = 0;  ///< These two are logarithms.
    double high_ = 1;
};

std::vector<double> coordinates(const Plot& plot, double PlotPoint::*coordinate) {
    std::vector<double> values;
    for (const PlotSeries& series : plot.series) {
        for (const PlotPoint& dot : series.dots) values.push_back(dot.*coordinate);
        for (const std::vector<PlotPoint>& line : series.lines) {
            for (const PlotPoint& point : line) values.push_back(point.*coordinate);
        }
    }
    return values;
}

void drop_undrawable_points(Plot& plot) {
    const auto is_undrawable = [](PlotPoint point) {
        return !(point.x > 0 && point.y > 0 && std::isfinite(point.x + point.y));
    };
    for (PlotSeries& series : plot.series) {
        std::erase_if(series.dots, is_undrawable);
        for (std::vector<PlotPoint>& line : series.lines) std::erase_if(line, is_undrawable);
    }
}

std::string draw_axes(const Plot& plot, const LogAxis& x, const LogAxis& y) {
    constexpr std::string_view kGridStyle = R"(stroke="#e0e0e0")";
    std::string svg;
    for (const double tick : x.ticks()) {
        svg += line_element({x.pixel(tick), kFrameTop}, {x.pixel(tick), kFrameBottom}, kGridStyle);
        svg += text_element(x.pixel(tick), kFrameBottom + 18, R"(class="x" text-anchor="middle")",
                            fmt::format("{:g}", tick));
    }
    for (const double tick : y.ticks()) {
        svg += line_element({kFrameLeft, y.pixel(tick)}, {kFrameRight, y.pixel(tick)}, kGridStyle);
        svg += text_element(kFrameLeft - 6, y.pixel(tick), R"(class="y" dy="4" text-anchor="end")",
                            fmt::format("{:g}", tick));
    }
    svg += fmt::format("<rect x=\"{}\" y=\"{}\" width=\"{}\" height=\"{}\" fill=\"none\" stroke=\"#444444\"/>\n",
                       kFrameLeft, kFrameTop, kFrameRight - kFrameLeft, kFrameBottom - kFrameTop);
    svg += text_element(kFrameLeft, kFrameTop - 16, R"(font-size="15" font-weight="bold")", plot.title);
    svg += text_element((kFrameLeft + kFrameRight) / 2, kFrameBottom + 40, R"(font-size="13" text-anchor="middle")",
                        plot.x_label);
    return svg + text_element(-(kFrameTop + kFrameBottom) / 2, 20,
                              R"svg(font-size="13" text-anchor="middle" transform="rotate(-90)")svg", plot.y_label);
}

std::string draw_series(const PlotSeries& series, std::size_t index, const LogAxis& x, const LogAxis& y) {
    const std::string_view colour = kLineColours[index % kLineColours.size()];
    const std::string stroke = fmt::format(R"(stroke="{}" stroke-width="1.6" stroke-dasharray="{}")", colour,
                                           kLineDashes.at(index / kLineColours.size()));
    // A browser shows the title when the pointer is over one of the lines.
    std::string svg = fmt::format("<g>\n<title>{}</title>\n", xml_text(series.label));
    for (const std::vector<PlotPoint>& line : series.lines) {
        std::string points;
        for (const PlotPoint& point : line) points += fmt::format(" {:.1f},{:.1f}", x.pixel(point.x), y.pixel(point.y));
        svg += fmt::format("<polyline fill=\"none\" {} points=\"{}\"/>\n", stroke, points);
    }
    for (const PlotPoint& dot : series.dots) {
        svg += fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"4\" fill=\"{}\" stroke=\"white\"/>\n",
                           x.pixel(dot.x), y.pixel(dot.y), colour);
    }
    const double row = kLegendTop + kLegendSpacing * static_cast<double>(index + 1);
    svg += line_element({kFrameLeft, row - 4}, {kFrameLeft + kLegendIndent - 10, row - 4}, stroke);
    svg +=
        text_element(kFrameLeft + kLegendIndent, row, R"(font-family="monospace" xml:space="preserve")", series.label);
    return svg + "</g>\n";
}

/// Wide enough for the longest text, as what tells two labels apart is often at their ends.
double page_width(const Plot& plot) {
    const auto width_of = [](const std::string& text) {
        return kLetterWidth * static_cast<double>(printable(text, "").size());
    };
    double right = std::max(kFrameRight, kFrameLeft + 1.25 * width_of(plot.title));
    for (const PlotSeries& series : plot.series)
        right = std::max(right, kFrameLeft + kLegendIndent + width_of(series.label));
    return right + 24;
}

}  // namespace

std::string draw_svg(Plot plot) {
    drop_undrawable_points(plot);
    const LogAxis x(coordinates(plot, &PlotPoint::x), kFrameLeft, kFrameRight);
    const LogAxis y(coordinates(plot, &PlotPoint::y), kFrameBottom, kFrameTop);
    std::string svg = fmt::format(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0:.0f}\" height=\"{1:.0f}\" viewBox=\"0 0 {0:.0f} "
        "{1:.0f}\" "
        "font-family=\"sans-serif\" font-size=\"12\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
        page_width(plot), kLegendTop + kLegendSpacing * static_cast<double>(plot.series.size() + 1));
    svg += draw_axes(plot, x, y);
    svg += text_element(kFrameLeft, kLegendTop, R"(font-weight="bold")", plot.legend_title);
    // The first series is drawn last, and so lies on top.
    for (std::size_t i = plot.series.size(); i-- > 0;) svg += draw_series(plot.series[i], i, x, y);
    return svg + "</svg>\n";
}

}  // namespace kiln::cli
