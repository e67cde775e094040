// The page's filters. They are CSS alone, so the page needs no script.
#pragma once

#include "conformance/reports/faults.hpp"

namespace samewise::conformance {

class PageFilters {
 public:
  enum Facet { subject, harm, verdict, op, cause, baseline, version, facet_count };

  PageFilters(const Report& report, const Versions& versions);

  // What the finding's <article> must have as its classes.
  std::string classes_of(const Finding& finding) const;
  // The markup, as a link that shows only the findings with this value, if there are any.
  std::string link(Facet facet, const std::string& value, const std::string& markup) const;

  // It must be an earlier sibling of the element that holds the articles.
  std::string form() const;
  std::string style() const;

 private:
  struct Choice {
    std::string name;  // A class, and the id of a link's target.
    size_t count = 0;
  };
  using Choices = std::map<std::string, Choice>;  // By value.

  std::string value_of(const Finding& finding, size_t facet) const;

  const Report& report_;
  const Versions& versions_;
  std::array<Choices, facet_count> choices_;
};

}  // namespace samewise::conformance
