// Typed, checked reading of one JSON object of a config.
#pragma once

#include "config/document.hpp"

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::detail {

template <class T>
struct Named {
    std::string_view name;
    T value;
};

/// Both ends included.
struct Range {
    int min = 0;
    int max = 0;
};

/// The reals that a setting may take.
enum class Reals { non_negative, positive, zero_to_one, zero_to_below_one };

/// Every key that is asked about counts as known, and must outlive the section. What is read, defaults included,
/// makes up the resolved config. A `null` is the same as no value.
class Section {
public:
    /// The top level.
    explicit Section(const Document& document);
    Section(Section&&) noexcept;
    ~Section();

    bool has(std::string_view key);
    bool has_array(std::string_view key);

    /// Leaves the resolved config alone: the caller records what it makes of the value.
    std::optional<int> optional_integer(std::string_view key, Range range);
    std::optional<double> optional_real(std::string_view key);

    int integer(std::string_view key, int fallback, Range range);
    float real(std::string_view key, double fallback);
    bool boolean(std::string_view key, bool fallback);

    /// False by default. The resolved config has it only if the config does.
    bool flag(std::string_view key);

    std::vector<int> integers(std::string_view key, Range range, int max_count);

    /// Exactly `count` pairs of a number and a greater one, with a distance and its inverse that fit a float.
    std::vector<std::array<float, 2>> intervals(std::string_view key, int count);

    /// These three take the default from the setting that they fill.
    void read(std::string_view key, bool& setting);
    void read(std::string_view key, float& setting, Reals allowed = Reals::non_negative);
    void read(std::string_view key, std::uint32_t& setting, std::uint32_t min,
              std::uint32_t max = std::numeric_limits<std::uint32_t>::max());

    template <class T, std::size_t n>
    T choice(std::string_view key, std::string_view fallback, const Named<T> (&choices)[n]) {
        return choices[choose(key, fallback, names_of(choices))].value;
    }

    /// For the `otype` of a loss or an optimizer, where an unknown name stops only training. The rest of such an
    /// object goes unread, and the resolved config keeps the name, so that it still cannot train.
    template <class T, std::size_t n>
    std::optional<T> training_otype(std::string_view fallback, const Named<T> (&choices)[n], std::string& problem) {
        if (keep_unknown_otype(names_of(choices), problem)) return std::nullopt;
        return choice("otype", fallback, choices);
    }

    /// The position of the value among `names`.
    std::size_t choose(std::string_view key, std::string_view fallback, std::span<const std::string_view> names);

    /// A missing object reads as an empty one.
    Section object(std::string_view key);
    std::vector<Section> objects(std::string_view key, int max_count);

    /// The keys whose values are objects.
    [[nodiscard]] std::vector<std::string_view> object_keys() const;

    /// Accepts a key without reading it.
    void allow(std::string_view key);

    void record(std::string_view key, int value);

    /// Ends the reading of an `object`, which the resolved config holds under `key`.
    void close_object(std::string_view key, Section& child);

    /// Ends the reading of one of `objects(key)`.
    void close_element(std::string_view key, Section& child);

    /// Ends the reading of the top level, and gives the resolved config. Fails if nothing read an override.
    std::string close();

    void warn(std::string_view key, std::string_view message) const;

    /// For a key that another makes pointless: a warning, or an error if an override set it.
    void ignore(std::string_view key, std::string_view message) const;

    /// For a pointless key that configs often carry along: no warning, but an error if an override set it.
    void leave_unused(std::string_view key, std::string_view reason) const;

    /// Warns that the model cannot be trained, and keeps the first such message in `problem`.
    void cannot_train(std::string_view reason, std::string& problem) const;

    /// Fails with the key's value, if it has one, and what it should have been.
    [[noreturn]] void reject(std::string_view key, std::string_view expected, std::string_view hint = "") const;

    /// Fails for a reason that is not one key's.
    [[noreturn]] void refuse(std::string_view reason) const;

private:
    Section(const Document& document, const Json& value, JsonPath path);

    template <class T, std::size_t n>
    static std::array<std::string_view, n> names_of(const Named<T> (&choices)[n]) {
        std::array<std::string_view, n> names;
        for (std::size_t i = 0; i < n; ++i) names[i] = choices[i].name;
        return names;
    }

    bool keep_unknown_otype(std::span<const std::string_view> names, std::string& problem);
    std::optional<std::int64_t> integer_between(std::string_view key, std::int64_t min, std::int64_t max);
    const Json* find(std::string_view key);
    [[nodiscard]] JsonPath path_to(std::string_view key) const;
    nlohmann::ordered_json finish();

    const Document& document_;
    const Json& value_;
    JsonPath path_;
    std::vector<std::string_view> known_keys_;
    std::unique_ptr<nlohmann::ordered_json> resolved_;
};

}  // namespace kiln::detail
