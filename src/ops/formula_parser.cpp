#include "ops/formula_parser.hpp"

#include "ops/limits.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <numbers>
#include <utility>

namespace kiln::detail {
namespace {

constexpr std::string_view kFormulaKey = "formula";
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameCharacters = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

struct Token {
    enum class Kind { name, number, symbol, end } kind = Kind::end;
    std::string_view text = {};
    std::size_t start = 0;
};

/// The first from `position` on. Anything that is neither a name nor a number is a symbol.
Token token_at(std::string_view text, std::size_t position) {
    const auto past = [&](std::string_view characters, std::size_t from) {
        return std::min(text.find_first_not_of(characters, from), text.size());
    };
    const auto is_among = [&](std::size_t at, std::string_view characters) {
        return at < text.size() && characters.find(text[at]) != std::string_view::npos;
    };
    const std::size_t start = past(" \t\r\n", position);
    const auto up_to = [&](Token::Kind kind, std::size_t end) {
        return Token{kind, text.substr(start, end - start), start};
    };
    if (start == text.size()) return up_to(Token::Kind::end, start);

    if (is_among(start, kDigits) || (text[start] == '.' && is_among(start + 1, kDigits))) {
        const std::size_t end = past(".0123456789", start);
        const std::size_t exponent = end + (is_among(end + 1, "+-") ? 2 : 1);
        return up_to(Token::Kind::number,
                     is_among(end, "eE") && is_among(exponent, kDigits) ? past(kDigits, exponent) : end);
    }
    if (is_among(start, kNameCharacters)) return up_to(Token::Kind::name, past(kNameCharacters, start));
    std::size_t end = start + 1;
    if ((is_among(start, "<>=!") && is_among(end, "=")) || text.substr(start, 2) == "**") ++end;
    while (end < text.size() && (text[end] & 0xC0) == 0x80) ++end;  // The rest of a character in UTF-8.
    return up_to(Token::Kind::symbol, end);
}

struct Function {
    std::string_view name;
    std::size_t arguments;
    FormulaOp op;
};

/// The last four are made of several steps, and end with that one.
constexpr Function kFunctions[] = {{"abs", 1, FormulaOp::abs},        {"sqrt", 1, FormulaOp::sqrt},
                                   {"exp", 1, FormulaOp::exp},        {"log", 1, FormulaOp::log},
                                   {"sin", 1, FormulaOp::sin},        {"cos", 1, FormulaOp::cos},
                                   {"tanh", 1, FormulaOp::tanh},      {"sigmoid", 1, FormulaOp::sigmoid},
                                   {"floor", 1, FormulaOp::floor},    {"min", 2, FormulaOp::min},
                                   {"max", 2, FormulaOp::max},        {"pow", 2, FormulaOp::pow},
                                   {"select", 3, FormulaOp::select},  {"stop_gradient", 1, FormulaOp::stop_gradient},
                                   {"sum", 1, FormulaOp::sum},        {"clamp", 3, FormulaOp::min},
                                   {"norm", 1, FormulaOp::norm_root}, {"max_abs", 1, FormulaOp::largest},
                                   {"dot", 2, FormulaOp::sum}};

struct BinaryOperator {
    std::string_view symbol;
    int precedence;
    FormulaOp op;
    bool swaps = false;
};

constexpr int kComparison = 0;
constexpr int kProduct = 2;
constexpr BinaryOperator kBinaryOperators[] = {{"<", kComparison, FormulaOp::less},
                                               {"<=", kComparison, FormulaOp::less_or_equal},
                                               {">", kComparison, FormulaOp::less, true},
                                               {">=", kComparison, FormulaOp::less_or_equal, true},
                                               {"==", kComparison, FormulaOp::equal},
                                               {"!=", kComparison, FormulaOp::unequal},
                                               {"+", 1, FormulaOp::add},
                                               {"-", 1, FormulaOp::subtract},
                                               {"*", kProduct, FormulaOp::multiply},
                                               {"/", kProduct, FormulaOp::divide}};

class FormulaParser {
public:
    FormulaParser(const Keys& keys, std::string_view text, const FormulaNames& names)
        : keys_(keys), text_(text), names_(names), next_(token_at(text, 0)) {}

    ParsedFormula parse() && {
        const Slice result = binary(kComparison);
        if (next_.kind != Token::Kind::end) reject(next_, "an operator, or the end");
        if (!reads_values_) keys_.refuse_key(kFormulaKey, "names no value, so it would be a constant");
        return {builder_.finish(result, names_.inputs), mixes_columns_};
    }

private:
    /// Only ASCII comes before a mistake, so bytes are columns.
    [[noreturn]] void refuse(const Token& at, std::string_view reason) const {
        constexpr std::size_t kContext = 30;
        const std::size_t first = at.start > kContext ? at.start - kContext : 0;
        std::string before(text_.substr(first, at.start - first));
        std::ranges::replace_if(
            before, [](char letter) { return letter < ' '; }, ' ');
        const std::string place =
            before.empty() ? "" : fmt::format(", after \"{}{}\"", first == 0 ? "" : "...", before);
        keys_.refuse_key(kFormulaKey, fmt::format("at column {}{}: {}", at.start + 1, place, reason));
    }

    [[noreturn]] void reject(const Token& got, std::string_view expected) const {
        const bool is_power = got.text == "^" || got.text == "**";
        refuse(got, fmt::format("expected {}, got {}{}", expected,
                                got.kind == Token::Kind::end
                                    ? "the end"
                                    : fmt::format("\"{}\"", got.text.substr(0, limits::kNameLength)),
                                is_power ? "; write a power as pow(x, y)" : ""));
    }

    Token take() { return std::exchange(next_, token_at(text_, next_.start + next_.text.size())); }

    bool takes(std::string_view symbol) {
        if (next_.text != symbol) return false;
        take();
        return true;
    }

    void expect(std::string_view symbol, std::string_view expected) {
        if (!takes(symbol)) reject(next_, expected);
    }

    Slice within_limits(const Token& at, const Slice& value) const {
        if (builder_.n_steps() > limits::kFormulaSteps)
            refuse(at, fmt::format("the formula has more than {} operations; split it between nodes",
                                   limits::kFormulaSteps));
        if (builder_.n_values() > limits::kFormulaValues)
            refuse(at,
                   fmt::format("the formula's operations give more than {} columns together; split it between nodes",
                               limits::kFormulaValues));
        return value;
    }

    Slice apply(const Token& at, FormulaOp op, const Slices& operands) {
        const int width = std::ranges::max(operands, {}, &Slice::count).count;
        for (const Slice& operand : operands) {
            if (operand.count != 1 && operand.count != width)
                refuse(at, fmt::format("expected \"{}\" to have values of equal widths, or of width 1, got {} and {}",
                                       at.text, operand.count, width));
        }
        return within_limits(at, builder_.apply(op, operands));
    }

    Slice binary(int precedence) {
        const auto operand = [&] { return precedence == kProduct ? unary() : binary(precedence + 1); };
        Slice value = operand();
        for (int count = 0;; ++count) {
            const BinaryOperator* found = std::ranges::find(kBinaryOperators, next_.text, &BinaryOperator::symbol);
            if (found == std::end(kBinaryOperators) || found->precedence != precedence) return value;
            if (precedence == kComparison && count > 0)
                refuse(next_, "expected one comparison at a time; write (a < b) * (b < c)");
            const Token symbol = take();
            const Slice other = operand();
            value = apply(symbol, found->op, found->swaps ? Slices{other, value} : Slices{value, other});
        }
    }

    Slice unary() {
        const Token first = next_;
        if (++depth_ > limits::kFormulaDepth)
            refuse(first, fmt::format("the formula is nested more than {} deep", limits::kFormulaDepth));
        const Slice value = takes("-") ? apply(first, FormulaOp::negate, {unary()}) : primary();
        --depth_;
        return within_limits(first, value);
    }

    Slice primary() {
        const Token first = take();
        if (first.kind == Token::Kind::number) return number(first);
        if (first.kind == Token::Kind::name && next_.text != "(") return named(first);
        Slice value;
        if (first.kind == Token::Kind::name) {
            value = call(first);
        } else if (first.text == "(") {
            value = binary(kComparison);
            expect(")", "an operator or \")\"");
        } else if (first.text == "[") {
            mixes_columns_ = true;
            value = builder_.join(list("]"));
        } else {
            reject(first, "a number, a name, \"(\" or \"[\"");
        }
        return columns_in(value);
    }

    Slice number(const Token& token) {
        double value = 0;
        const char* end = token.text.data() + token.text.size();
        const std::from_chars_result result = std::from_chars(token.text.data(), end, value);
        if (result.ec != std::errc() || result.ptr != end || value > std::numeric_limits<float>::max())
            reject(token, "a number that fits a 32-bit float");
        return builder_.constant(static_cast<float>(value));
    }

    Slice named(const Token& name) {
        const std::optional<Slice> variable = names_.find(name.text);
        if (!variable && name.text == "pi") return builder_.constant(std::numbers::pi_v<float>);
        if (!variable) refuse(name, names_.explain(name.text.substr(0, limits::kNameLength + 1)));
        reads_values_ = true;
        return builder_.read(columns_in(*variable));
    }

    /// Up to the symbol that closes it.
    Slices list(std::string_view closing) {
        Slices values = {binary(kComparison)};
        while (takes(",")) values.push_back(binary(kComparison));
        expect(closing, fmt::format(R"(an operator, "," or "{}")", closing));
        return values;
    }

    Slice call(const Token& name) {
        const Function* function = std::ranges::find(kFunctions, name.text, &Function::name);
        if (function == std::end(kFunctions)) {
            std::vector<std::string_view> known;
            for (const Function& each : kFunctions) known.push_back(each.name);
            reject(name, fmt::format("a function among {}", fmt::join(known, ", ")));
        }
        take();
        Slices values = list(")");
        if (values.size() != function->arguments)
            refuse(name, fmt::format("expected {} to have {} argument{}, got {}", name.text, function->arguments,
                                     function->arguments == 1 ? "" : "s", values.size()));

        if (name.text == "clamp") values = {apply(name, FormulaOp::max, {values[0], values[1]}), values[2]};
        if (name.text == "dot") values = {apply(name, FormulaOp::multiply, values)};
        if (name.text == "max_abs") values = {apply(name, FormulaOp::abs, values)};
        if (name.text == "norm")
            values = {apply(name, FormulaOp::sum, {apply(name, FormulaOp::multiply, {values[0], values[0]})})};
        const FormulaOp op = function->op;
        mixes_columns_ =
            mixes_columns_ || op == FormulaOp::sum || op == FormulaOp::largest || op == FormulaOp::norm_root;
        return apply(name, op, values);
    }

    int column(int least, int most) {
        const Token token = take();
        int value = -1;
        const char* end = token.text.data() + token.text.size();
        if (std::from_chars(token.text.data(), end, value).ptr != end || value < least || value > most)
            reject(token, fmt::format("a whole number from {} to {}", least, most));
        return value;
    }

    /// Those that an `[i]` or an `[a:b]` names, if one follows.
    Slice columns_in(Slice value) {
        while (takes("[")) {
            mixes_columns_ = true;
            const int first = next_.text == ":" ? 0 : column(0, value.count - 1);
            int end = first + 1;
            if (takes(":")) end = next_.text == "]" ? value.count : column(first + 1, value.count);
            expect("]", "\"]\"");
            value = {value.node, value.first + first, end - first};
        }
        return value;
    }

    const Keys& keys_;
    std::string_view text_;
    const FormulaNames& names_;
    Token next_;
    FormulaBuilder builder_;
    int depth_ = 0;
    bool reads_values_ = false;
    bool mixes_columns_ = false;
};

}  // namespace

std::string read_formula_text(Keys& keys) {
    const std::optional<std::string> text = keys.text(kFormulaKey);
    if (!text || text->size() > limits::kFormulaLength)
        keys.reject(kFormulaKey, fmt::format("a formula of at most {} characters, in quotes", limits::kFormulaLength));
    return *text;
}

ParsedFormula parse_formula(const Keys& keys, std::string_view text, const FormulaNames& names) {
    return FormulaParser(keys, text, names).parse();
}

std::vector<std::string> names_in_formula(std::string_view text) {
    std::vector<std::string> names;
    for (Token token = token_at(text, 0); token.kind != Token::Kind::end;) {
        const Token next = token_at(text, token.start + token.text.size());
        if (token.kind == Token::Kind::name && next.text != "(") names.emplace_back(token.text);
        token = next;
    }
    return names;
}

}  // namespace kiln::detail
