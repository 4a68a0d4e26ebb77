/* What the handlers of group requests share. */
#ifndef TANK_WIRE_ATTEND_H
#define TANK_WIRE_ATTEND_H

#include "wire/handlers.h"

/* Makes call->cohort that group's, and locks it. After a failure it is not locked. */
enum tank_code tank_attend(struct tank_call *call, const char *group);
/* Unlocks it. A group with no members keeps no claims. */
void tank_attend_end(struct tank_call *call);
/* Claims a topic for call->cohort. */
enum tank_code tank_attend_claim(struct tank_call *call, const char *topic,
				 struct tank_claim **out);
/* The code for a failure with a group's files. */
enum tank_code tank_attend_blame(struct tank_call *call, const struct tank_err *err);

/* Shows each topic that can be opened, branches too, until a visit fails. */
typedef enum tank_code tank_topic_visitor(struct tank_call *call, const struct tank_topic *topic,
					  void *context);
enum tank_code tank_attend_topics(struct tank_call *call, tank_topic_visitor *visit, void *context);

#endif
