# The set of each page's visitors, day by day.
write: update
set: {pk: "{page}#{at | date}"}
add: {views: 1}
union: {visitors: "{visitor}"}
