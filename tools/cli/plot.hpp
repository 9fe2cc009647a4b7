// Lines and dots on two logarithmic axes, as SVG.
#pragma once

#include <string>
#include <vector>

namespace kiln::cli {

/// As many as colours and dashes tell apart.
inline constexpr std::size_t kMaxPlotSeries = 24;

struct PlotPoint {
    double x = 0;
    double y = 0;
};

/// What shares a colour and a line of the legend.
struct PlotSeries {
    std::string label;
    std::vector<std::vector<PlotPoint>> lines = {};
    std::vector<PlotPoint> dots = {};
};

struct Plot {
    std::string title;
    std::string x_label;
    std::string y_label;
    std::string legend_title;
    std::vector<PlotSeries> series = {};
};

/// The texts may hold any bytes. Points that are not positive and finite are left out.
std::string draw_svg(Plot plot);

}  // namespace kiln::cli
