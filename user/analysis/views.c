#include "analysis/views.h"

int view_run(const struct view *view, const struct profile *profile, const struct query *query,
             struct report **report, struct error *error)
{
    SCOPED(report_free) struct report *filled = report_new(view->name, profile);
    int status = view->fill(view, profile, query, filled, error);
    if (status == 0)
        *report = TAKE(filled);
    return status;
}

int view_check(const struct view *view, const struct query *query, struct error *error)
{
    SCOPED(profile_free) struct profile *empty = profile_new();
    SCOPED(report_free) struct report *report = NULL;
    return view_run(view, empty, query, &report, error);
}
